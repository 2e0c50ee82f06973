//! Answers as people read them.

use std::io::{self, Read};

use anyhow::Result;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde_json::{Value, json};

pub(super) fn table(rows: &Value, columns: &[&str]) -> String {
    let header = columns.iter().map(|name| name.to_uppercase()).collect();
    let rows = rows.as_array().into_iter().flatten().map(|row| columns.iter().map(|&name| cell(&row[name])).collect());
    aligned([header].into_iter().chain(rows))
}

/// Those that have a value.
pub(super) fn fields(object: &Value) -> String {
    let rows = object.as_object().into_iter().flatten().map(|(name, value)| vec![name.clone(), cell(value)]);
    aligned(rows.filter(|row| !row[1].is_empty()))
}

/// The totals, and a table for each list that has rows.
pub(super) fn stats(answer: &Value) -> String {
    const NAMES: usize = 10;
    let totals = ["clicks", "uniques", "bots", "from", "to", "imported_clicks"].into_iter();
    let totals = totals.filter(|&name| !answer[name].is_null()).map(|name| vec![name.to_owned(), cell(&answer[name])]);
    let time = if answer["series"][0]["day"].is_null() { "start" } else { "day" };
    let mut parts = vec![aligned(totals), table(&answer["series"], &[time, "clicks", "uniques", "bots"])];
    for name in ["country", "referrer", "device"].into_iter().filter(|_| answer["clicks"] != 0) {
        let counts = answer[format!("by_{name}")].as_object().into_iter().flatten().take(NAMES);
        parts.push(table(
            &counts.map(|(which, count)| json!({name: which, "clicks": count})).collect(),
            &[name, "clicks"],
        ));
    }
    if !answer["top_links"][0].is_null() {
        parts.push(table(&answer["top_links"], &["code", "domain", "clicks", "uniques", "bots", "long_url"]));
    }
    parts.join("\n")
}

pub fn print(text: &str) -> Result<()> {
    copy(text.as_bytes())
}

/// A reader that has seen enough, such as `head`, is no error.
pub(super) fn copy(mut text: impl Read) -> Result<()> {
    match io::copy(&mut text, &mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn aligned(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Control characters are spelt out, so that a customer's title cannot drive the admin's terminal.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    };
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
