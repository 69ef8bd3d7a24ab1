//! The variables that commands get: what builds need, and nothing that could be a key.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::Path,
};

use fanfold_core::{Permission, RUN_MARKER};

use crate::{Setup, bounds::real_path};

pub(crate) type Environment = BTreeMap<OsString, OsString>;

pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TZDIR", "CI", "SOURCE_DATE_EPOCH",
    RUN_MARKER,
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS", "LOCALE_ARCHIVE",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "LIBCLANG_PATH", "PROTOC",
    "OPENSSL_DIR", "SDKROOT", "DEVELOPER_DIR", "MACOSX_DEPLOYMENT_TARGET", "CUDA_HOME", "CUDA_PATH", "VCPKG_ROOT",
    "RUSTC", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG", "RUST_MIN_STACK", "RUST_TEST_THREADS",
    "GOPATH", "GOROOT", "GOBIN", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GOSUMDB", "GOTOOLCHAIN",
    "NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "NODE_EXTRA_CA_CERTS", "NVM_DIR", "PNPM_HOME", "VOLTA_HOME", "BUN_INSTALL",
    "DENO_DIR", "COREPACK_HOME", "PLAYWRIGHT_BROWSERS_PATH", "npm_config_registry", "NPM_CONFIG_REGISTRY",
    "npm_config_cache", "NPM_CONFIG_CACHE", "npm_config_prefix", "NPM_CONFIG_PREFIX",
    "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PIP_INDEX_URL", "PIP_CACHE_DIR", "UV_CACHE_DIR", "UV_PYTHON",
    "UV_INDEX_URL", "UV_DEFAULT_INDEX", "JAVA_HOME", "CLASSPATH", "GRADLE_USER_HOME", "MAVEN_HOME", "M2_HOME",
    "ANDROID_HOME", "ANDROID_SDK_ROOT", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH", "BUNDLE_PATH", "RBENV_ROOT",
    "RBENV_VERSION", "PERL5LIB", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "HOMEBREW_PREFIX",
];

/// Families of settings, some of which are secrets after all: those are told by [`SECRET_WORDS`].
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "LC_", "CARGO_", "RUSTUP_", "CGO_", "PYTHON", "PYENV_", "CMAKE_", "PKG_CONFIG", "NIX_CC", "NIX_BINTOOLS", "NIX_CFLAGS",
    "NIX_LD", "NIX_SSL",
];
const SECRET_WORDS: &[&str] = &["TOKEN", "KEY", "SECRET", "PASS", "CREDENTIAL", "AUTH", "COOKIE", "SESSION", "PRIVATE"];
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Nobody is there to read a pager or answer a prompt, and git cannot take its locks.
const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // An overlay is a file system of its own, so git would not look above a workspace that is a repository's subfolder.
    ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
];

pub(crate) fn for_commands(setup: &Setup, temporary_folder: &Path) -> Environment {
    let has_net = setup.policy.allows(&Permission::Net);
    let mut environment: Environment = UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())).collect();
    environment.extend(setup.home.iter().map(|home| ("HOME".into(), home.into())));
    environment.extend(setup.env.iter().filter(|(name, value)| is_harmless(name, value, has_net)).cloned());
    environment
        .extend(setup.env.iter().filter(|(name, _)| setup.policy.pass_env.iter().any(|n| name == &**n)).cloned());

    // NixOS and fnm put links under /run on the path, and commands cannot see /run.
    let path = std::env::split_paths(setup.variable("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    let path = path.map(|folder| if folder.starts_with("/run") { real_path(&folder) } else { folder });
    environment.extend(std::env::join_paths(path).map(|path| ("PATH".into(), path)));
    environment.insert("TMPDIR".into(), temporary_folder.into());
    environment
}

fn is_harmless(name: &OsStr, value: &OsStr, has_net: bool) -> bool {
    let Some(name) = name.to_str() else { return false };
    let upper = name.to_ascii_uppercase();
    let is_setting =
        PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !SECRET_WORDS.iter().any(|word| upper.contains(word));
    (NAMES.contains(&name) || is_setting || has_net && PROXIES.contains(&&*upper))
        && !holds_login(&value.to_string_lossy(), PROXIES.contains(&&*upper))
}

/// As in `https://user:token@host`. A proxy's address may lack the scheme.
fn holds_login(value: &str, is_proxy: bool) -> bool {
    value
        .split("://")
        .skip(usize::from(!is_proxy))
        .any(|rest| rest.split('/').next().is_some_and(|host| host.contains('@')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_pass_and_secrets_do_not() {
        let passes = |name: &str, value: &str| is_harmless(name.as_ref(), value.as_ref(), true);
        assert!(passes("CARGO_TARGET_DIR", "/t") && passes("PATH", "/opt/node@20/bin") && passes("LC_ALL", "C"));
        assert!(passes("https_proxy", "http://proxy.test:3128") && passes("PIP_INDEX_URL", "https://pypi.test/@a"));
        for name in
            ["CARGO_REGISTRY_TOKEN", "GOOGLE_API_KEY", "DATABASE_URL", "SSH_AUTH_SOCK", "BASH_ENV", "LD_PRELOAD"]
        {
            assert!(!passes(name, "made-up"), "{name}");
        }
        assert!(!passes("PIP_INDEX_URL", "https://me:made-up@pypi.test/simple"));
        assert!(!passes("https_proxy", "me:made-up@proxy.test:3128"));
        assert!(!is_harmless("https_proxy".as_ref(), "http://proxy.test".as_ref(), false));
    }
}
