//! Plugins, as Claude Code installs them.

use std::path::PathBuf;

use serde_json::{Map, json};

use super::{Rig, workflow};

pub const RECORD: &str = ".claude/plugins/installed_plugins.json";

/// Installs and enables each for the user, and gives their folders.
pub fn install<const N: usize>(rig: &Rig, names: [&str; N]) -> [PathBuf; N] {
    let (mut plugins, mut enabled) = (Map::new(), Map::new());
    let folders = names.map(|name| {
        let folder = rig.home().join(format!(".claude/plugins/cache/shop/{name}/1.0.0"));
        rig.write(folder.join("workflows/audit.js"), workflow("audit", &format!("return '{name}'")));
        plugins.insert(format!("{name}@shop"), json!([{ "scope": "user", "installPath": folder }]));
        enabled.insert(format!("{name}@shop"), true.into());
        folder
    });
    rig.write(rig.home().join(RECORD), format!("\u{feff}{}\r\n", json!({ "version": 2, "plugins": plugins })));
    rig.write(rig.home().join(".claude/settings.json"), json!({ "enabledPlugins": enabled }).to_string());
    folders
}
