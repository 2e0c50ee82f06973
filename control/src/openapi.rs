//! The OpenAPI document, which is made from the handlers and their types.

use std::sync::LazyLock;

use serde_json::{Map, Value};
use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, Required, ResponseBuilder, SecurityRequirement};
use utoipa_axum::router::OpenApiRouter;

use crate::http::Problem;
use crate::{api, monitoring};

#[derive(OpenApi)]
#[openapi(
    info(title = "shunt", description = "An answer of 2xx means that the change is durable and served."),
    components(schemas(Problem))
)]
struct Document;

pub(crate) static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let mut document = OpenApiRouter::with_openapi(Document::openapi()).merge(api::routes()).into_openapi();
    document.merge(api::sign_in_routes().into_openapi());
    document.merge(monitoring::routes().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            add_what_all_share(path, operation);
        }
    }
    let mut json = serde_json::to_value(document).expect("the document is plain data");
    remove_null_defaults(&mut json["components"]["schemas"]);
    json.to_string()
});

/// In an edit a null is not the same as leaving a field out. Generators also make a field with a default required.
fn remove_null_defaults(schemas: &mut Value) {
    let all = schemas.as_object_mut().into_iter().flat_map(Map::values_mut);
    let properties = all.filter_map(|schema| schema.get_mut("properties")?.as_object_mut()).flat_map(Map::values_mut);
    for property in properties.filter_map(Value::as_object_mut) {
        property.retain(|keyword, value| keyword != "default" || !value.is_null());
    }
}

/// Adds the key, the errors, and the rule that an empty parameter counts as left out.
fn add_what_all_share(path: &str, operation: &mut Operation) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("A problem document").content(Problem::MEDIA_TYPE, content).build();
    operation.responses.responses.extend(["4XX", "5XX"].map(|range| (range.into(), problem.clone().into())));
    let needs_key = path.starts_with("/v1/") && !api::is_for_signing_in(path);
    operation.security = needs_key.then(|| vec![SecurityRequirement::new("key", [""; 0])]);
    for parameter in operation.parameters.iter_mut().flatten() {
        if parameter.required == Required::False && parameter.parameter_in == ParameterIn::Query {
            // utoipa has no field for this keyword.
            parameter.extensions.get_or_insert_default().insert("allowEmptyValue".into(), true.into());
        }
    }
}
