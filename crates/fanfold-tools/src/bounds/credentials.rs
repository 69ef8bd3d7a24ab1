//! Where people keep keys, tokens and logins.

use std::path::{Path, PathBuf};

use super::links::{real_path, real_path_from};
use crate::Setup;

/// Relative to the home folder.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".ssh", ".gnupg", ".password-store", ".pki", ".Xauthority", ".netrc", ".authinfo", ".git-credentials",
    ".aws", ".azure", ".boto", ".oci", ".s3cfg", ".kube", ".minikube", ".docker", ".fly", ".pulumi/credentials.json",
    ".terraform.d/credentials.tfrc.json", ".terraformrc", ".vault-token", ".databrickscfg", ".pgpass", ".my.cnf",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pypirc", ".gem/credentials", ".composer/auth.json",
    ".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml", ".m2/settings-security.xml",
    ".gradle/gradle.properties", ".claude.json", ".claude.json.backup", ".claude/.credentials.json", ".codex/auth.json",
    ".gemini", ".qwen", ".ollama/id_ed25519", ".huggingface", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".cache/git/credential", ".kaggle", ".local/share/keyrings", ".local/share/kwalletd", ".local/share/opencode",
    ".local/share/fish", ".bash_history", ".zsh_history", ".mozilla", ".thunderbird",
    "Library/Keychains", "Library/Cookies", "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox", "Library/Application Support/Claude",
];

/// Relative to `~/.config`, and to `$XDG_CONFIG_HOME`.
#[rustfmt::skip]
const IN_CONFIG: &[&str] = &[
    "gh", "hub", "glab-cli", "git/credentials", "github-copilot", "gcloud", "doctl", "hcloud", "rclone", "op", "sops",
    "containers/auth.json", "helm/registry", "helm/repositories.yaml", "pypoetry/auth.toml", "composer/auth.json",
    "configstore", ".wrangler", "netlify", "stripe", "anthropic", "google-chrome", "chromium", "BraveSoftware",
];

/// Mostly what only root can read, since agents often run as root in a container.
#[rustfmt::skip]
const IN_SYSTEM: &[&str] = &[
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/etc/krb5.keytab",
    "/etc/kubernetes", "/etc/rancher", "/Library/Keychains",
];

/// Variables that move a store, each with the store's path under the variable's value.
#[rustfmt::skip]
const MOVED: &[(&str, &str)] = &[
    ("GNUPGHOME", ""), ("PASSWORD_STORE_DIR", ""), ("NETRC", ""), ("XAUTHORITY", ""), ("SSH_AUTH_SOCK", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""), ("AWS_CONFIG_FILE", ""), ("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    ("AZURE_CONFIG_DIR", ""), ("CLOUDSDK_CONFIG", ""), ("GOOGLE_APPLICATION_CREDENTIALS", ""), ("KUBECONFIG", ""),
    ("DOCKER_CONFIG", ""), ("GH_CONFIG_DIR", ""), ("NPM_CONFIG_USERCONFIG", ""), ("npm_config_userconfig", ""),
    ("CARGO_HOME", "credentials"), ("CARGO_HOME", "credentials.toml"), ("CLAUDE_CONFIG_DIR", ".credentials.json"),
    ("CODEX_HOME", "auth.json"), ("HF_TOKEN_PATH", ""), ("HF_HOME", "token"), ("HF_HOME", "stored_tokens"),
    ("XDG_CACHE_HOME", "huggingface/token"), ("XDG_CACHE_HOME", "huggingface/stored_tokens"),
    ("XDG_DATA_HOME", "keyrings"),
];

/// Coding clients' folders, each with the variable that moves it.
const CLIENTS: [(&str, &str); 2] = [(".claude", "CLAUDE_CONFIG_DIR"), (".codex", "CODEX_HOME")];
/// The parts of those folders that are written for agents to read.
pub(super) const FOR_AGENTS: [&str; 8] =
    ["CLAUDE.md", "AGENTS.md", "agents", "commands", "plugins", "rules", "skills", "workflows"];

/// Where a guest keeps its login and sessions, besides `~/.NAME`: in the home folder, or where a variable says.
#[rustfmt::skip]
const GUEST_PLACES: [(&str, &str); 4] = [
    (".config", "XDG_CONFIG_HOME"), (".local/share", "XDG_DATA_HOME"), (".local/state", "XDG_STATE_HOME"),
    (".cache", "XDG_CACHE_HOME"),
];

impl Setup {
    /// The folders of the guest called `name`, present or not, with the most usual first.
    pub fn guest_folders(&self, name: &str) -> Vec<PathBuf> {
        let places = GUEST_PLACES.iter().flat_map(|(usual, variable)| {
            self.home.iter().map(move |home| home.join(usual)).chain(moved(self, variable))
        });
        let dotted = self.home.iter().map(|home| home.join(format!(".{name}")));
        dotted.chain(places.map(|place| place.join(name))).collect()
    }
}

/// Every store, present or not, with links resolved. `home` has its links resolved.
pub(super) fn stores(setup: &Setup, home: Option<&Path>) -> Vec<PathBuf> {
    let mut stores: Vec<_> = IN_SYSTEM.iter().map(|path| real_path(path.as_ref())).collect();
    let mut personal = Vec::new();
    if let Some(home) = home {
        personal.extend(IN_HOME.iter().map(|path| real_path_from(home, path.as_ref())));
    }
    for config in home.map(|home| real_path(&home.join(".config"))).into_iter().chain(moved(setup, "XDG_CONFIG_HOME")) {
        personal.extend(IN_CONFIG.iter().map(|path| real_path_from(&config, path.as_ref())));
    }
    for (variable, path) in MOVED {
        personal.extend(moved(setup, variable).map(|base| real_path_from(&base, path.as_ref())));
    }
    // Dotfile managers fill a store with links to files that are kept elsewhere.
    let entries = personal.iter().flat_map(|store| store.read_dir().into_iter().flatten().flatten());
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    stores.extend(links.map(|link| real_path(&link.path())).filter(|target| is_inert_file(target)));
    stores.extend(personal);
    stores
}

/// `~/.docker/bin` and the like link to programs, which are no secret.
fn is_inert_file(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 == 0)
}

/// Hidden whole: they hold transcripts and settings with keys in them, and a mask on a login file alone would fall off
/// when its client replaced the file.
pub(super) fn client_folders(setup: &Setup, home: Option<&Path>) -> Vec<PathBuf> {
    let places = |(name, variable): (&str, &'static str)| {
        home.map(|home| real_path_from(home, name.as_ref())).into_iter().chain(moved(setup, variable))
    };
    CLIENTS.into_iter().flat_map(places).collect()
}

pub(super) fn moved(setup: &Setup, variable: &str) -> impl Iterator<Item = PathBuf> {
    let paths = setup.variable(variable).into_iter().flat_map(std::env::split_paths);
    paths.filter(|path| path.is_absolute()).map(|path| real_path(&path))
}
