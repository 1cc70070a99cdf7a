//! Which variables hold secrets, and the forms in which a secret turns up in a message.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use puppi_core::declare::postgres_url::PostgresUrl;
use serde_json::Value;

const SECRET_WORDS: [&str; 15] = [
    "APIKEY",
    "AUTH",
    "AUTHORIZATION",
    "CREDENTIAL",
    "CREDENTIALS",
    "DSN",
    "JWT",
    "KEY",
    "PASS",
    "PASSPHRASE",
    "PAT",
    "PWD",
    "SALT",
    "SECRETS",
    "WEBHOOK",
];
/// These count at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 4] = ["PASSWD", "PASSWORD", "SECRET", "TOKEN"];
const ORDINARY_KEYS: [&str; 6] = ["CACHE", "FOREIGN", "PARTITION", "PRIMARY", "PUBLIC", "SORT"];
/// A name that ends so says where a secret is, or of what sort.
const ORDINARY_ENDINGS: [&str; 8] = ["DIR", "FILE", "METHOD", "MODE", "PATH", "SOCK", "TYPE", "USER"];

/// `SHOP_API_TOKEN`, `private_key` or `clientSecret`, and not `PRIMARY_KEY` or `TOKEN_FILE`.
pub fn is_secret_name(name: &str) -> bool {
    let name = heck::AsShoutySnakeCase(name).to_string();
    let words: Vec<_> = name.split('_').collect();
    let is_secret = |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    name != "PWD"
        && words.iter().any(is_secret)
        && !words.windows(2).any(|pair| ORDINARY_KEYS.contains(&pair[0]) && pair[1] == "KEY")
        && !words.last().is_some_and(|last| ORDINARY_ENDINGS.contains(last))
}

/// The secrets inside a value: a URL's password, and whatever JSON, a URL or a connection string names like a secret.
pub fn secrets_within(text: &str) -> Vec<String> {
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        return in_json("", &json);
    }
    let settings = text.split([';', ' ', '&', '?']).filter_map(|setting| setting.split_once('='));
    let named = settings.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value.trim_matches(['\'', '"']));
    let url = url::Url::parse(text.trim()).ok();
    let raw = named.chain(url.iter().filter_map(url::Url::password));
    let of_postgres = PostgresUrl::parse(text).ok().and_then(|mut url| url.0.remove("password"));
    raw.flat_map(|raw| [raw.into(), percent_decode_str(raw).decode_utf8_lossy().into_owned()])
        .chain(of_postgres)
        .collect()
}

fn in_json(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if is_secret_name(name) => vec![text.clone()],
        Value::String(text) => secrets_within(text),
        Value::Array(items) => items.iter().flat_map(|item| in_json(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| in_json(name, field)).collect(),
        _ => Vec::new(),
    }
}

/// What `encodeURIComponent` escapes, what `encodeURI` does, and what the strictest signers do.
const COMPONENT: AsciiSet = STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
const WHOLE_URL: AsciiSet = COMPONENT
    .remove(b';')
    .remove(b'/')
    .remove(b'?')
    .remove(b':')
    .remove(b'@')
    .remove(b'&')
    .remove(b'=')
    .remove(b'+')
    .remove(b'$')
    .remove(b',')
    .remove(b'#');
const STRICT: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// As it is, by the line, escaped, in a URL, and in base64.
pub fn spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    // As `console.log` shows a string inside an object: with its own escapes, and cut at this length.
    let inspected = escaped.replace("\\\"", "\"");
    let inspected = [inspected.replace('\'', "\\'"), inspected, secret.chars().take(10_000).collect()];
    let in_url = [&COMPONENT, &WHOLE_URL, &STRICT].map(|set| utf8_percent_encode(secret, set).to_string());
    let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let as_parsed = url::Url::parse("http://host/").into_iter().flat_map(|mut url| {
        url.set_query(Some(secret));
        let _ = url.set_password(Some(secret));
        [url.query(), url.password()].map(|part| part.unwrap_or_default().to_owned())
    });
    let lines = secret.lines().map(|line| line.trim().to_owned());
    let plain = [secret.to_owned(), escaped.to_owned(), in_form];
    plain.into_iter().chain(inspected).chain(in_url).chain(as_parsed).chain(lines).chain(in_base64(secret)).collect()
}

/// A secret may start at any of the three bytes of a group, as after `user:` in a Basic header.
/// The characters at either end, which share bits with its neighbours, are left out.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    let standard = (0..3).map(|before: usize| {
        let all = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        all.get((before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6).unwrap_or_default().to_owned()
    });
    standard.flat_map(|text| {
        let in_url = utf8_percent_encode(&text, &COMPONENT).to_string();
        [text.replace('+', "-").replace('/', "_"), in_url, text]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_secrets_from_settings() {
        for name in ["SHOP_API_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "clientSecret", "private_key", "MYSQL_PWD"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PWD", "OLDPWD", "PATH", "SSH_AUTH_SOCK", "PRIMARY_KEY", "TOKEN_FILE", "GIT_AUTHOR_NAME", "MONKEY"]
        {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn secrets_are_found_inside_json_urls_and_connection_strings() {
        for text in [
            r#"{ "type": "account", "keys": [{ "private_key": "s3 cret" }] }"#,
            "postgres://me:s3%20cret@db/shop",
            "https://host/hook?team=7&access_token=s3%20cret",
            "AccountName=shop;AccountKey=s3%20cret;Protocol=https",
            "host=db password=s3%20cret user=me",
        ] {
            let found = secrets_within(text);
            assert!(found.contains(&"s3 cret".into()) && found.iter().all(|one| one.ends_with("cret")), "{found:?}");
        }
    }

    #[test]
    fn base64_is_found_wherever_the_secret_starts() {
        for before in ["", "a:", "api:", "u"] {
            let header = BASE64_STANDARD_NO_PAD.encode(format!("{before}s3cret~value?!:x"));
            assert!(in_base64("s3cret~value?!").any(|part| part.len() > 15 && header.contains(&part)), "{before}");
        }
    }
}
