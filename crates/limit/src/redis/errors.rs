//! What an error from the client library means for the limiter.

use redis::{ErrorKind, RedisError, ServerErrorKind};

use crate::remote::Fault;

pub(super) fn classify(error: &RedisError) -> Fault {
    match (error.kind(), code(error)) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS" | "NOAUTH")) => Fault::Credentials,
        (_, Some("NOPERM")) => Fault::Permission,
        (_, Some("READONLY")) => Fault::ReadOnly,
        (_, Some("OOM")) => Fault::Full,
        (_, Some("MOVED")) => {
            Fault::Refused("MOVED; it is part of a Cluster, which needs the cluster settings".into())
        }
        (_, Some("BUSY" | "LOADING" | "MISCONF" | "NOREPLICAS" | "CLUSTERDOWN" | "MASTERDOWN")) => {
            Fault::NotReady(error.to_string())
        }
        // An error that echoes the script's binary arguments is not text, and ends up here too.
        (ErrorKind::Parse, _) => Fault::Refused(
            "something unreadable; check that it is Redis, with EVAL and EVALSHA enabled".into(),
        ),
        _ if error.is_timeout() => Fault::Timeout,
        // An unknown command is echoed with its arguments, which hold keys.
        _ if is_reply(error) => Fault::Refused(error.to_string().split(", with args").take(1).collect()),
        _ => Fault::Unreachable(error.to_string()),
    }
}

/// Whether the server sent the error, as opposed to the connection failing.
pub(super) fn is_reply(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Server(_) | ErrorKind::Extension)
}

/// Whether the server that answered is a replica.
pub(super) fn is_read_only(error: &RedisError) -> bool {
    code(error) == Some("READONLY")
}

/// Whether the error proves that the command changed nothing.
pub(super) fn is_refusal(error: &RedisError) -> bool {
    /// Redis gives these at a script's first write or not at all.
    const AT_FIRST_WRITE: [&str; 4] = ["READONLY", "OOM", "MISCONF", "NOREPLICAS"];
    const BEFORE_RUNNING: [&str; 11] = [
        "LOADING",
        "BUSY",
        "MASTERDOWN",
        "CLUSTERDOWN",
        "TRYAGAIN",
        "CROSSSLOT",
        "MOVED",
        "ASK",
        "NOAUTH",
        "NOPERM",
        "NOSCRIPT",
    ];
    let (code, detail) = (error.code().unwrap_or_default(), error.detail().unwrap_or_default());
    let is_from_script = detail.contains("user_script");
    let is_wrapped = |inner: &&str| is_from_script && detail.contains(&format!(" -{inner} "));
    AT_FIRST_WRITE.contains(&code)
        || AT_FIRST_WRITE.iter().any(is_wrapped)
        || names_replica(detail)
        || (BEFORE_RUNNING.contains(&code) && !is_from_script)
}

fn names_replica(detail: &str) -> bool {
    ["against a read only replica", "against a read only slave", "on readonly replica"]
        .iter()
        .any(|words| detail.contains(words))
}

/// Inside a script, Redis 6 puts a command's code behind its own `ERR`, and no version has one for the ACL.
fn code(error: &RedisError) -> Option<&str> {
    let (ErrorKind::Server(ServerErrorKind::ResponseError), Some(detail)) = (error.kind(), error.detail())
    else {
        return error.code();
    };
    if ["ACL failure", "The user executing the script"].iter().any(|words| detail.contains(words)) {
        return Some("NOPERM");
    }
    if names_replica(detail) {
        return Some("READONLY");
    }
    let inner = ["READONLY", "OOM", "NOPERM", "NOAUTH", "MISCONF", "NOREPLICAS"];
    detail.split([' ', '-']).find(|word| inner.contains(word)).or(error.code())
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_REDIS_6: &str = "ERR Error running script (call to f_0a): @user_script:1: @user_script: 1:";

    fn error(line: &str) -> RedisError {
        redis::parse_redis_value(format!("-{line}\r\n").as_bytes()).unwrap().extract_error().unwrap_err()
    }

    #[test]
    fn a_replica_is_known_in_each_wording() {
        for line in [
            "READONLY You can't write against a read only replica.",
            "READONLY You can't write against a read only replica. script: 0a, on @user_script:1.",
            "ERR Can not run script with write flag on readonly replica",
            &format!("{IN_REDIS_6} -READONLY You can't write against a read only replica."),
            &format!("{IN_REDIS_6} -READONLY You can't write against a read only slave."),
        ] {
            assert!(is_read_only(&error(line)) && is_refusal(&error(line)), "{line}");
        }
    }

    #[test]
    fn an_error_that_may_follow_a_write_is_no_refusal() {
        for (line, is_refused) in [
            ("LOADING Redis is loading the dataset in memory", true),
            ("NOPERM this user has no permissions to run the 'set' command", true),
            (&format!("{IN_REDIS_6} -OOM command not allowed when used memory > 'maxmemory'."), true),
            (&format!("{IN_REDIS_6} The user executing the script can't run this command"), false),
            (&format!("{IN_REDIS_6} no plan is named OOM here"), false),
            ("NOPERM No permissions to access a key script: 0a, on @user_script:2.", false),
            ("ERR Connection timed out", false),
        ] {
            assert_eq!(is_refusal(&error(line)), is_refused, "{line}");
        }
    }
}
