//! Accounts, their API keys and people, and the plans that limit them.

mod account;
mod domains;
mod erase;
mod erased;
mod keys;
mod limits;
mod manage;
mod name;
mod people;
mod plans;

pub use self::account::{Account, get, list};
pub use self::domains::{
    Challenge, challenge, check_claimable, check_known_host, check_public_name, check_speaks_for, claim_domain,
    own_domains,
};
pub use self::erase::erase;
pub(crate) use self::erased::{ErasedAccount, check_not_erased, erased_key, erasure_count_key};
#[cfg(test)]
pub(crate) use self::keys::KeyList;
pub(crate) use self::keys::check_caller;
pub use self::keys::{ApiKey, Session, create_key, list_keys, revoke_key, session};
pub(crate) use self::limits::AccountLimits;
pub use self::limits::usage_key;
pub(crate) use self::manage::withdraw_domain;
pub use self::manage::{AccountEdit, create, edit, ensure_exists};
pub use self::people::{
    NewSignIn, Person, is_sign_in_key, list_people, person_id, person_name, revoke_after_refusal, revoke_sign_ins,
    sign_in, sign_out, signed_in_person,
};
pub use self::plans::{Allowances, Plan, Rate, delete_plan, list_plans, plan_of, set_plan};
