//! One statement of an nginx or Caddy file, with its block if it has one.

use crate::read::rules::Origin;

#[derive(Clone, Default)]
pub(super) struct Directive {
    /// The name, and then the arguments.
    pub words: Vec<String>,
    pub origin: Origin,
    pub block: Option<Vec<Directive>>,
}

impl Directive {
    pub fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn arguments(&self) -> Vec<&str> {
        self.words.iter().skip(1).map(String::as_str).collect()
    }

    pub fn children(&self) -> &[Self] {
        self.block.as_deref().unwrap_or_default()
    }
}
