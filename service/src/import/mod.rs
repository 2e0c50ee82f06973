//! Imports redirect lists.

mod for_account;
pub(crate) mod split;

use std::io::{Cursor, Read};

use bytes::Bytes;
use shunt_lists::{Import, Report};
use shunt_primary::{Caller, Error, ImportBatch, Imported, ListRuleset, SyncStep, links, rulesets};
use tokio::runtime::Handle;

use self::for_account::{CheckedRows, monthly_quota};
use crate::context::{Backend, Context, blocking};

/// An import may remember some 50 bytes of each row, and an account must not be able to fill the memory.
const MAX_ROWS_OF_ACCOUNT: usize = 3_000_000;

/// Applies rows that the client has read from a list. Sending the same rows again changes nothing.
pub async fn import_batch(context: &Context, caller: Caller, mut batch: ImportBatch) -> Result<Imported, Error> {
    if caller.is_admin() {
        return write_batch(context, caller, batch).await;
    }
    let mut rows = CheckedRows::new(context, &caller, &mut batch).await?;
    // Each group would let its share of the rows use up the whole quota.
    if context.router().is_some()
        && let Some(quota) = monthly_quota(context, &caller)?
    {
        let dry_run = ImportBatch { rows: rows.allowed_rows(), dry_run: true, ..batch.clone() };
        let planned = write_batch(context, caller, dry_run).await?;
        rows.check_quota(quota, context.links_this_month(caller.account)?, &planned);
    }
    let imported = write_batch(context, caller, ImportBatch { rows: rows.allowed_rows(), ..batch }).await?;
    Ok(rows.merge(imported))
}

async fn write_batch(context: &Context, caller: Caller, mut batch: ImportBatch) -> Result<Imported, Error> {
    if let Some(ruleset) = batch.ruleset.take() {
        let compile = move |backend: &Backend| {
            let ruleset = ruleset.compiled()?;
            rulesets::check_targets(backend.primary.reads(), &ruleset)?;
            Ok(ruleset)
        };
        batch.ruleset = Some(ListRuleset::Compiled(context.run_blocking(compile).await?));
    }
    if let Some(router) = context.router() {
        return split::import(context, router, caller, batch).await;
    }
    context.write(move |changes| links::import(changes, &caller, batch)).await
}

/// Reads a whole file and applies it batch by batch. Each list in the report has at most `max_findings` entries.
pub async fn import_file(
    context: &Context,
    caller: Caller,
    mut import: Import,
    flatten: bool,
    file: Bytes,
    max_findings: usize,
) -> Result<Report, shunt_lists::Error> {
    let write = blocking_writer(context, caller);
    let run = move || {
        if flatten {
            import.shortcuts =
                import.flattening_trial().report(Cursor::new(file.clone()), &write, 0)?.summary.shortcuts;
        }
        import.report(Cursor::new(file), write, max_findings)
    };
    blocking(run).await?
}

/// Like [`import_file`], for a file that is too large to hold.
pub async fn import_stream(
    context: &Context,
    caller: Caller,
    import: Import,
    file: impl Read + Send + 'static,
    max_findings: usize,
) -> Result<Report, shunt_lists::Error> {
    let write = blocking_writer(context, caller);
    let mut rows = 0;
    let write_within_limit = move |batch: ImportBatch| {
        rows += batch.rows.len();
        if rows > MAX_ROWS_OF_ACCOUNT && !caller.is_admin() {
            let problem = format!("an account's file may have {MAX_ROWS_OF_ACCOUNT} rows; split it");
            return Err(shunt_lists::Error::Refused(problem));
        }
        write(batch)
    };
    blocking(move || Import { skips_chains: true, ..import }.report(file, write_within_limit, max_findings)).await?
}

/// Returns the function with which a thread that may wait applies a batch.
fn blocking_writer(
    context: &Context,
    caller: Caller,
) -> impl Fn(ImportBatch) -> Result<Imported, shunt_lists::Error> + use<> {
    let context = context.clone();
    let runtime = Handle::current();
    move |batch| {
        // Nothing shows of the steps before a switch.
        let is_dry_run = batch.dry_run || batch.step().is_some_and(|step| *step != SyncStep::Switch);
        let imported = runtime.block_on(import_batch(&context, caller, batch))?;
        if !is_dry_run && imported.refusal().is_none() && imported.unfinished.is_none() {
            context.mark_written();
        }
        Ok(imported)
    }
}
