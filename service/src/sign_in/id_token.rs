//! Verifies an ID token, by section 3.1.3.7 of OpenID Connect Core.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::claims::Claims;

/// A provider's public keys. One of a kind that is not known here must not spoil the others, so each is parsed when needed.
#[derive(Deserialize)]
pub(super) struct KeySet {
    keys: Vec<Value>,
}

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

/// An error continues a sentence about the token.
pub(super) fn verify(token: &str, keys: KeySet, expected: &Expected<'_>) -> Result<Claims, &'static str> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| "cannot be read")?;
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err("is signed with a shared secret, and not with one of the provider's keys");
    }
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.client_id]);
    validation.set_required_spec_claims(&["iss", "sub", "aud", "exp"]);
    validation.validate_nbf = true;

    let known_keys = keys.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
    let named_keys = known_keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
    let usable_keys = named_keys.filter_map(|key| DecodingKey::from_jwk(&key).ok());
    for key in usable_keys.filter(|key| key.family() == header.alg.family()) {
        let problem = match jsonwebtoken::decode::<Claims>(token, &key, &validation) {
            Ok(decoded) => return check_purpose(decoded.claims, expected),
            Err(error) => error.into_kind(),
        };
        return Err(match problem {
            ErrorKind::InvalidSignature => continue,
            ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => {
                "is not valid at this time, so a clock is wrong"
            }
            ErrorKind::InvalidIssuer => "is from another issuer",
            ErrorKind::InvalidAudience => "is for another client",
            _ => "is not well formed",
        });
    }
    Err("is not signed by any key that the provider publishes")
}

fn check_purpose(claims: Claims, expected: &Expected<'_>) -> Result<Claims, &'static str> {
    if claims.text("azp").is_some_and(|party| party != expected.client_id) {
        Err("is for another client")
    } else if claims.text("nonce") != Some(expected.nonce) {
        Err("belongs to another sign-in")
    } else {
        Ok(claims)
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{Algorithm, EncodingKey, Header};
    use serde_json::json;

    use super::*;

    fn new_key() -> EncodingKey {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        EncodingKey::from_ec_der(pair.serialized_der())
    }

    fn claims_with(changes: Value) -> Value {
        let expiry = shunt_runtime::unix_now() + 600;
        let mut claims = json!({"iss": "https://id.example", "sub": "7", "aud": "shunt", "exp": expiry, "nonce": "n"});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    fn verdict(token: &str, published: &EncodingKey) -> Result<String, &'static str> {
        let public = |key| json!(Jwk::from_encoding_key(key, Algorithm::ES256).unwrap());
        let keys = KeySet { keys: vec![json!({"kty": "future"}), public(&new_key()), public(published)] };
        let expected = Expected { issuer: "https://id.example", client_id: "shunt", nonce: "n" };
        verify(token, keys, &expected).map(|claims| claims.subject().to_owned())
    }

    #[test]
    fn a_token_holds_only_for_this_issuer_client_time_and_sign_in() {
        let key = new_key();
        for (changes, expected) in [
            (json!({}), Ok("7".to_owned())),
            (json!({"aud": ["other", "shunt"], "azp": "shunt"}), Ok("7".to_owned())),
            (json!({"aud": ["other", "shunt"], "azp": "other"}), Err("is for another client")),
            (json!({"aud": "other"}), Err("is for another client")),
            (json!({"iss": "https://other.example"}), Err("is from another issuer")),
            (json!({"exp": 1}), Err("is not valid at this time, so a clock is wrong")),
            (json!({"exp": null}), Err("is not well formed")),
            (json!({"nonce": "m"}), Err("belongs to another sign-in")),
            (json!({"nonce": null}), Err("belongs to another sign-in")),
        ] {
            let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims_with(changes), &key).unwrap();
            assert_eq!(verdict(&token, &key), expected);
        }
    }

    #[test]
    fn a_token_needs_the_signature_of_a_published_key() {
        let claims = claims_with(json!({}));
        let by_stranger = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &new_key()).unwrap();
        assert_eq!(verdict(&by_stranger, &new_key()), Err("is not signed by any key that the provider publishes"));
        let secret = EncodingKey::from_secret(&[7; 32]).unwrap();
        let by_secret = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &secret).unwrap();
        assert!(verdict(&by_secret, &new_key()).unwrap_err().contains("shared secret"));
        // The header is `{"alg":"none"}`.
        let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", by_stranger.split('.').nth(1).unwrap());
        assert_eq!(verdict(&unsigned, &new_key()), Err("cannot be read"));
    }
}
