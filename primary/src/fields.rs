//! Reads a JSON object field by field, so that every error names the field at fault.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::Error;

pub(crate) struct Fields(pub Map<String, Value>);

impl Fields {
    /// Removes a field and passes it through `read`. A null counts as absent.
    pub fn read<T: DeserializeOwned, U, E: ToString>(
        &mut self,
        name: &str,
        expected: &str,
        read: impl FnOnce(T) -> Result<U, E>,
    ) -> Result<Option<U>, Error> {
        let Some(value) = self.0.shift_remove(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let typed = serde_json::from_value(value).map_err(|_| Error::invalid(name, format!("must be {expected}")))?;
        read(typed).map(Some).map_err(|problem| Error::invalid(name, problem))
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>, Error> {
        self.read(name, expected, Ok::<T, &str>)
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>, Error> {
        self.take(name, "true or false")
    }

    /// Fails on the first field that nothing took.
    pub fn finish(self) -> Result<(), Error> {
        self.0.keys().next().map_or(Ok(()), |name| Err(Error::invalid(name, "is not a known field")))
    }
}
