//! The rulesets in an export of JSON Lines. `export/jsonl.rs` says how they are laid out.

use serde::Deserialize;
use serde_json::{Map, Value};
use shunt_engine::rulesets::{Definition, Rule, Stage};

use crate::read::item::Problem;
use crate::read::output::Output;
use crate::read::rules::ListedRuleset;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesetLine {
    ruleset: String,
    stage: Option<Stage>,
    sync: Option<String>,
    #[serde(default)]
    depth: usize,
    rule: Option<Rule>,
}

/// The rulesets so far. One that has lost a line is dropped, because its other rules would answer differently.
#[derive(Default)]
pub(super) struct ExportedRulesets {
    all: Vec<ListedRuleset>,
    broken: Vec<String>,
}

impl ExportedRulesets {
    pub fn add(&mut self, line: u64, object: Map<String, Value>, output: &mut Output) {
        let name = object.get("ruleset").and_then(Value::as_str).unwrap_or_default().to_owned();
        if let Err(cause) = self.try_add(line, object) {
            output.skip(line, Problem::invalid(format!("{cause}, so its ruleset is left out")));
            self.broken.push(name);
        }
    }

    fn try_add(&mut self, line: u64, object: Map<String, Value>) -> Result<(), String> {
        let RulesetLine { ruleset: name, stage, sync, depth, rule } = serde_json::from_value(object.into())
            .map_err(|error| super::document::unreadable("rule", &error.to_string()))?;
        let Some(rule) = rule else {
            let definition = Definition { stage: stage.unwrap_or_default(), sync, rules: Vec::new() };
            self.all.push(ListedRuleset { name: Some(name), line, definition });
            return Ok(());
        };
        let open = self.all.last_mut().filter(|last| last.name.as_ref() == Some(&name));
        let mut list = &mut open.ok_or("the rule does not follow the line that starts its ruleset")?.definition.rules;
        for _ in 0..depth.min(shunt_engine::limits::RULE_DEPTH) {
            list = list
                .last_mut()
                .and_then(|outer| outer.rules.as_mut())
                .ok_or("the rule that it is nested in is missing")?;
        }
        list.push(rule);
        Ok(())
    }

    pub fn finish(&mut self, output: &mut Output) {
        let is_whole = |ruleset: &ListedRuleset| ruleset.name.as_ref().is_some_and(|name| !self.broken.contains(name));
        std::mem::take(&mut self.all).into_iter().filter(is_whole).for_each(|ruleset| output.add_ruleset(ruleset));
    }
}
