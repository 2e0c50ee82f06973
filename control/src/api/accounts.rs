//! The routes for accounts and their keys.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use shunt_primary::{
    AccountEdit, ApiKey, Caller, Error, Id, Refusal, Resource, Scope, accounts, parse_host, present, rfc_3339,
};
use utoipa::ToSchema;

use crate::app::App;
use crate::http::{Admin, Fields, Json, Paging, Problem, Query, Reading, Segments, page_size, parse_id};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAccount {
    #[schema(min_length = 1)]
    name: String,
    /// An account without a plan may make 100 requests a second, and has no quota.
    plan: Option<String>,
    /// The domains on which the account may create links. It may always create links that have no domain.
    domains: Option<Vec<String>>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AccountChange {
    name: Option<String>,
    #[serde(deserialize_with = "present")]
    plan: Option<Option<String>>,
    domains: Option<Vec<String>>,
    /// A suspended account's keys get 403. Its links go on answering.
    suspended: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Account {
    id: String,
    name: String,
    plan: Option<String>,
    domains: Vec<String>,
    suspended: bool,
    created_at: String,
    links_this_month: u64,
    /// The first key, with scope `admin`. It is shown only when the account is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Accounts {
    accounts: Vec<Account>,
    next_cursor: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewKey {
    /// The default is `write`.
    scope: Option<Scope>,
    name: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Key {
    id: String,
    scope: Scope,
    name: Option<String>,
    created_at: String,
    /// The secret is shown only when the key is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Keys {
    keys: Vec<Key>,
}

/// Create an account, with its first key
#[utoipa::path(post, path = "/v1/accounts", request_body = NewAccount, responses((status = 201, description = "The account", body = Account)))]
pub(super) async fn create_account(
    app: App,
    Admin(caller): Admin,
    Fields(new): Fields<NewAccount>,
) -> Result<(StatusCode, Json<Account>), Problem> {
    let edit = read_change(AccountChange {
        name: Some(new.name),
        plan: Some(new.plan),
        domains: new.domains,
        suspended: None,
    })?;
    let (account, secret) = app.context.write_config(move |changes| accounts::create(changes, &caller, edit)).await?;
    Ok((StatusCode::CREATED, Json(Account { key: Some(secret), ..show(&app, account)? })))
}

/// List the accounts
#[utoipa::path(get, path = "/v1/accounts", params(Paging), responses((status = 200, description = "A page", body = Accounts)))]
pub(super) async fn list_accounts(app: App, _: Admin, Query(paging): Query<Paging>) -> Result<Json<Accounts>, Problem> {
    let limit = page_size(paging.limit)?;
    let found = accounts::list(app.reads(), paging.cursor()?, limit + 1)?;
    let next_cursor = (found.len() > limit).then(|| found[limit - 1].id.to_string());
    let accounts = found.into_iter().take(limit).map(|account| show(&app, account)).collect::<Result<_, _>>()?;
    Ok(Json(Accounts { accounts, next_cursor }))
}

/// Show an account. With one of its keys, `me` stands for its id
#[utoipa::path(get, path = "/v1/accounts/{id}", params(("id" = String, Path)), responses((status = 200, description = "The account", body = Account)))]
pub(super) async fn get_account(
    app: App,
    Reading(caller): Reading,
    Segments(id): Segments<String>,
) -> Result<Json<Account>, Problem> {
    let account = accounts::get(app.reads(), authorized_account(&caller, &id, Scope::Read)?)?;
    Ok(Json(show(&app, account)?))
}

/// Change an account
#[utoipa::path(patch, path = "/v1/accounts/{id}", params(("id" = String, Path)), request_body = AccountChange,
    responses((status = 200, description = "The account", body = Account)))]
pub(super) async fn edit_account(
    app: App,
    Admin(caller): Admin,
    Segments(id): Segments<String>,
    Fields(change): Fields<AccountChange>,
) -> Result<Json<Account>, Problem> {
    let id = parse_id(Resource::Account, &id)?;
    let edit = read_change(change)?;
    let account = app.context.write_config(move |changes| accounts::edit(changes, &caller, id, edit)).await?;
    Ok(Json(show(&app, account)?))
}

/// Erase an account, with its links and their stats. It cannot be undone
#[utoipa::path(delete, path = "/v1/accounts/{id}", params(("id" = String, Path)), responses(
    (status = 204, description = "Erased, now or before"),
    (status = 202, description = "The account is gone, and its links are being erased; send the request again to see when that is done"),
))]
pub(super) async fn erase_account(
    app: App,
    Admin(caller): Admin,
    Segments(id): Segments<String>,
) -> Result<StatusCode, Problem> {
    let is_done = shunt_service::accounts::erase(&app.context, caller, parse_id(Resource::Account, &id)?).await?;
    Ok(if is_done { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

/// Make a key for an account
#[utoipa::path(post, path = "/v1/accounts/{id}/keys", params(("id" = String, Path)), request_body = NewKey,
    responses((status = 201, description = "The key", body = Key)))]
pub(super) async fn create_key(
    app: App,
    Reading(caller): Reading,
    Segments(id): Segments<String>,
    Fields(new): Fields<NewKey>,
) -> Result<(StatusCode, Json<Key>), Problem> {
    let account = authorized_account(&caller, &id, Scope::Admin)?;
    let scope = new.scope.unwrap_or(Scope::Write);
    let (key, secret) = app
        .context
        .write_config(move |changes| accounts::create_key(changes, &caller, account, scope, new.name))
        .await?;
    Ok((StatusCode::CREATED, Json(Key { key: Some(secret), ..show_key(key) })))
}

/// List an account's keys
#[utoipa::path(get, path = "/v1/accounts/{id}/keys", params(("id" = String, Path)), responses((status = 200, description = "All", body = Keys)))]
pub(super) async fn list_keys(
    app: App,
    Reading(caller): Reading,
    Segments(id): Segments<String>,
) -> Result<Json<Keys>, Problem> {
    let account = accounts::get(app.reads(), authorized_account(&caller, &id, Scope::Admin)?)?;
    Ok(Json(Keys { keys: accounts::list_keys(app.reads(), account.id)?.into_iter().map(show_key).collect() }))
}

/// Revoke a key, at once
#[utoipa::path(delete, path = "/v1/accounts/{id}/keys/{key_id}", params(("id" = String, Path), ("key_id" = String, Path)),
    responses((status = 204, description = "Revoked")))]
pub(super) async fn revoke_key(
    app: App,
    Reading(caller): Reading,
    Segments((id, key)): Segments<(String, String)>,
) -> Result<StatusCode, Problem> {
    let account = authorized_account(&caller, &id, Scope::Admin)?;
    let key = parse_id(Resource::Key, &key)?;
    app.context.write_config(move |changes| accounts::revoke_key(changes, &caller, account, key)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the id of the account that the route names, if the caller may act on it with this scope.
fn authorized_account(caller: &Caller, id: &str, scope: Scope) -> Result<Id, Error> {
    let id = if id == "me" { caller.account } else { parse_id(Resource::Account, id)? };
    if !caller.may_see(id) {
        return Err(Refusal::NotFound(Resource::Account).into());
    }
    caller.require(scope).map(|()| id)
}

fn read_change(change: AccountChange) -> Result<AccountEdit, Error> {
    let AccountChange { name, plan, domains, suspended } = change;
    let domains = domains.map(|names| names.iter().map(|name| parse_host(name)).collect()).transpose();
    let domains = domains.map_err(|problem| Error::invalid("domains", format!("holds what {problem}")))?;
    Ok(AccountEdit { name, plan, domains, suspended })
}

pub(super) fn show(app: &App, account: shunt_primary::Account) -> Result<Account, Error> {
    Ok(Account {
        id: account.id.to_string(),
        name: account.name,
        plan: account.plan,
        domains: account.domains.iter().map(|host| host.as_str().to_owned()).collect(),
        suspended: account.suspended,
        created_at: rfc_3339(account.created_at),
        links_this_month: app.context.links_this_month(account.id)?,
        key: None,
    })
}

fn show_key(key: ApiKey) -> Key {
    Key { id: key.id.to_string(), scope: key.scope, name: key.name, created_at: rfc_3339(key.created_at), key: None }
}
