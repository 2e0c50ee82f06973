//! Decides who may call the API, and how often.

use std::net::IpAddr;
use std::time::Instant;

use axum::http::{HeaderMap, Request, StatusCode, header};
use sha2::{Digest, Sha256};
use shunt_primary::{Account, Caller, Error, Id, Plan, Rate, Reads, Refusal, Session, accounts, unix_now};
use shunt_service::limiter::{Limiter, RateLimitState, network_of};

use crate::http::Problem;

/// Only hashes are compared, so the time that a comparison takes says nothing about a key.
pub struct AdminKeys(Vec<[u8; 32]>);

impl AdminKeys {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self(keys.into_iter().map(|key| Sha256::digest(key).into()).collect())
    }

    pub(crate) fn accept(&self, headers: &HeaderMap) -> bool {
        bearer(headers).is_some_and(|key| self.0.contains(&Sha256::digest(key).into()))
    }
}

/// The sender of a request, as the first node that it reached saw it.
#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub address: IpAddr,
    pub is_admin: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Bucket {
    /// The requests of one key, named by its account and its slot in that.
    Key(Id, u8),
    Person(Id),
    /// The requests of one account from one address.
    Address(Id, IpAddr),
    /// The wrong keys from one address.
    Failures(IpAddr),
    /// The steps of sign-ins from one address.
    SignIns(IpAddr),
}

pub(crate) struct Authenticator {
    limiter: Limiter<Bucket>,
    failed_key_rate: Rate,
}

/// Says who the caller is, or why the request is refused.
pub(crate) struct Admission {
    pub caller: Result<Caller, Problem>,
    pub rate_limit: RateLimitHeaders,
}

/// Tells a client how much of its rate is left.
pub(crate) struct RateLimitHeaders(Option<RateLimitState>);

impl Authenticator {
    pub fn new(failed_key_rate: Rate) -> Self {
        Self { limiter: Limiter::default(), failed_key_rate }
    }

    pub fn admit<B>(&self, reads: &Reads, request: &Request<B>, client: Client) -> Admission {
        if client.is_admin {
            return Admission::new(Ok(Caller { address: Some(client.address), ..Caller::LOCAL }), None);
        }
        // A request with no key guesses at nothing, so it does not count as a failure.
        let Some(key) = bearer(request.headers()) else {
            return Admission::new(Err(unauthorized("send the header `Authorization: Bearer KEY`")), None);
        };
        let is_sign_in = accounts::is_sign_in_key(key);
        let admitted = if is_sign_in {
            self.admit_person(reads, key, client.address, request.uri().path() == "/v1/sign-out")
        } else {
            self.admit_key(reads, key, client.address)
        };
        match admitted {
            Ok(Some(admission)) => admission,
            Ok(None) => {
                let detail = if is_sign_in { "the sign-in has ended" } else { "the key is not known" };
                let bucket = (Bucket::Failures(network_of(client.address)), self.failed_key_rate);
                Admission::new(Err(unauthorized(detail)), self.limiter.take(&[bucket], Instant::now()))
            }
            Err(error) => Admission::new(Err(error.into()), None),
        }
    }

    pub fn admit_sign_in_step(&self, client: Client) -> Result<(), Problem> {
        let bucket = (Bucket::SignIns(network_of(client.address)), self.failed_key_rate);
        let retry_seconds = self.limiter.take(&[bucket], Instant::now()).and_then(|state| state.retry_seconds);
        retry_seconds.map_or(Ok(()), |seconds| Err(rate_limited(seconds)))
    }

    fn admit_key(&self, reads: &Reads, secret: &str, address: IpAddr) -> Result<Option<Admission>, Error> {
        let Some(Session { key, account, plan }) = accounts::session(reads, secret)? else { return Ok(None) };
        let caller = Caller { account: account.id, key: Some(key.id), scope: key.scope, address: Some(address) };
        Ok(Some(self.admit_account(caller, Bucket::Key(account.id, key.slot), &account, &plan)))
    }

    fn admit_person(
        &self,
        reads: &Reads,
        key: &str,
        address: IpAddr,
        is_signing_out: bool,
    ) -> Result<Option<Admission>, Error> {
        let Some(person) = accounts::signed_in_person(reads, key, unix_now())? else { return Ok(None) };
        let caller =
            Caller { account: person.account, key: Some(person.id), scope: person.scope, address: Some(address) };
        // Neither a suspension nor a rate may keep a sign-in alive.
        if caller.is_admin() || is_signing_out {
            return Ok(Some(Admission::new(Ok(caller), None)));
        }
        let account = accounts::get(reads, person.account)?;
        Ok(Some(self.admit_account(caller, Bucket::Person(person.id), &account, &accounts::plan_of(reads, &account)?)))
    }

    fn admit_account(&self, caller: Caller, own_bucket: Bucket, account: &Account, plan: &Plan) -> Admission {
        // An account with no plan has one rate, however many keys it makes.
        let own_bucket = if account.plan.is_some() { own_bucket } else { Bucket::Key(account.id, 0) };
        let address_bucket = caller.address.map(|address| Bucket::Address(account.id, network_of(address)));
        let rates = [Some(own_bucket).zip(plan.key_rate), address_bucket.zip(plan.address_rate)];
        let buckets: Vec<_> = rates.into_iter().flatten().collect();
        let suspended = || Problem::from(Error::from(Refusal::Forbidden("the account is suspended".into())));
        let caller = if account.suspended { Err(suspended()) } else { Ok(caller) };
        Admission::new(caller, self.limiter.take(&buckets, Instant::now()))
    }
}

impl Admission {
    fn new(caller: Result<Caller, Problem>, rate_limit: Option<RateLimitState>) -> Self {
        let caller = match rate_limit.as_ref().and_then(|state| state.retry_seconds) {
            Some(seconds) => Err(rate_limited(seconds)),
            None => caller,
        };
        Self { caller, rate_limit: RateLimitHeaders(rate_limit) }
    }
}

impl RateLimitHeaders {
    pub fn add_to(self, headers: &mut HeaderMap) {
        let Some(state) = self.0 else { return };
        headers.insert("x-ratelimit-limit", state.limit.into());
        headers.insert("x-ratelimit-remaining", state.remaining.into());
        headers.insert("x-ratelimit-reset", state.reset_seconds.into());
        if let Some(seconds) = state.retry_seconds {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

fn rate_limited(seconds: u64) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", format!("try again in {seconds} s"))
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}
