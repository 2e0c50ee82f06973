//! The click path, set up from the settings.

use std::sync::Arc;

use anyhow::{Result, bail};
use shunt_clicks::{Clicks, Config, Retention, Running};
use shunt_primary::Primary;

use crate::settings::{Settings, WrongUsage};

const SPOOL_MB: u64 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Server,
    /// A command that has the data for a moment. It feeds no sink, and removes nothing.
    Command,
}

pub fn start(settings: &Settings, primary: &Primary, role: Role) -> Result<(Arc<Clicks>, Running)> {
    let usual = Retention::default();
    let days = settings.click_days.map_or(usual.days, u32::from);
    let (mut sinks, mut figures) = (Vec::new(), None);
    for setting in settings.sink.iter().flatten().filter(|sink| role == Role::Server || sink.answers_for_stats()) {
        let (sink, answers) = setting.clone().open()?;
        if answers.is_some() && figures.is_some() {
            bail!(WrongUsage("only one sink can have --stats".into()));
        }
        sinks.extend((role == Role::Server).then_some(sink));
        figures = answers.or(figures);
    }
    let spool_mb = settings.click_spool_mb.map_or(SPOOL_MB, |size| size.get().into());
    let config = Config {
        visitor_key: primary.reads().visitor_key,
        trusted_proxies: settings.trusted_proxies(),
        geoip: settings.geoip.clone(),
        bot_list: settings.bot_list.clone(),
        retention: Retention { days, minute_days: settings.click_minute_days.unwrap_or(usual.minute_days) },
        spool_bytes: (role == Role::Server).then_some(spool_mb << 20),
        sinks,
        figures,
    };
    Ok(Clicks::start(settings.directory(), config)?)
}
