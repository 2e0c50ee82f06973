//! The handlers of the routes under `/v1`, each beside the types that it reads and writes.

mod accounts;
mod audit;
mod bulk;
mod campaigns;
mod cdn;
mod changes;
mod cluster;
mod create;
mod domains;
mod explain;
mod export;
mod files;
mod history;
mod import;
mod links;
mod me;
mod misses;
mod people;
mod plans;
mod qr;
mod rules;
mod rulesets;
mod sign_in;
mod stats;
mod stats_export;
mod tags;
mod time_query;
mod transfers;
mod webhooks;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::cdn::LoggedClicks;
pub use self::create::stored_answer_renderer;

/// Whether the path is that of one of the [`sign_in_routes`].
pub(crate) fn is_for_signing_in(path: &str) -> bool {
    path.strip_prefix("/v1/sign-in").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// These need the open data, but no key.
pub(crate) fn sign_in_routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(sign_in::show_provider))
        .routes(routes!(sign_in::start_sign_in))
        .routes(routes!(sign_in::finish_sign_in))
}

pub(crate) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(create::create_link, links::list_links))
        .routes(routes!(create::create_links))
        .routes(routes!(links::get_link, links::edit_link, links::delete_link))
        .routes(routes!(qr::link_qr_code))
        .routes(routes!(history::link_history))
        .routes(routes!(history::restore_link))
        .routes(routes!(bulk::change_links))
        .routes(routes!(changes::list_changes))
        .routes(routes!(changes::get_change))
        .routes(routes!(changes::undo_change))
        .routes(routes!(explain::explain_visit, explain::explain_visits))
        .routes(routes!(tags::list_tags))
        .routes(routes!(transfers::transfer_links))
        .routes(routes!(import::import_links))
        .routes(routes!(import::import_list))
        .routes(routes!(import::sync_list))
        .routes(routes!(export::export_links))
        .routes(routes!(stats::link_stats))
        .routes(routes!(stats::account_stats))
        .routes(routes!(campaigns::campaign_stats))
        .routes(routes!(misses::missed_paths))
        .routes(routes!(stats_export::export_stats))
        .routes(routes!(cdn::add_clicks))
        .routes(routes!(me::show_caller))
        .routes(routes!(people::list_people))
        .routes(routes!(people::revoke_sign_ins))
        .routes(routes!(people::sign_out))
        .routes(routes!(accounts::create_account, accounts::list_accounts))
        .routes(routes!(accounts::get_account, accounts::edit_account, accounts::erase_account))
        .routes(routes!(accounts::create_key, accounts::list_keys))
        .routes(routes!(accounts::revoke_key))
        .routes(routes!(plans::set_plan, plans::list_plans))
        .routes(routes!(plans::delete_plan))
        .routes(routes!(domains::add_domain, domains::list_domains))
        .routes(routes!(domains::get_domain, domains::edit_domain, domains::remove_domain))
        .routes(routes!(domains::renew_certificate))
        .routes(routes!(domains::show_challenge))
        .routes(routes!(domains::preview_isolation))
        .routes(routes!(files::list_files))
        .routes(routes!(files::put_file, files::get_file, files::delete_file))
        .routes(routes!(rules::set_rule, rules::list_rules))
        .routes(routes!(rules::delete_rule))
        .routes(routes!(rulesets::list_rulesets))
        .routes(routes!(rulesets::get_ruleset, rulesets::put_ruleset, rulesets::delete_ruleset))
        .routes(routes!(rulesets::ruleset_stats))
        .routes(routes!(webhooks::add_webhook, webhooks::list_webhooks))
        .routes(routes!(webhooks::remove_webhook))
        .routes(routes!(audit::read_audit))
        .routes(routes!(cluster::show_cluster))
        .routes(routes!(cluster::add_member))
        .routes(routes!(cluster::remove_member))
        .routes(routes!(cluster::transfer_leadership))
        .routes(routes!(cluster::raise_feature_level))
        .routes(routes!(cluster::rebalance, cluster::cancel_rebalance))
}
