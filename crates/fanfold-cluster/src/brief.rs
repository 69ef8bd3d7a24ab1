//! What every call of a run brings to a worker besides its files, and how much of the run's policy holds there.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use fanfold_core::{Digest, Effort, Permission, Policy, Sandbox, Skill};
use fanfold_workspace::Walk;
use serde::{Deserialize, Serialize};

use crate::wire::binary;

const MAX_SKILL_BYTES: u64 = 32 << 20;

/// It holds no key, no provider and no command.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub model: Option<String>,
    pub force_model: Option<String>,
    pub effort: Option<Effort>,
    pub provider: Option<String>,
    /// What the project's config says of the model and the effort: by tier, and under `""` for calls that name none.
    pub tiers: BTreeMap<String, (Option<String>, Option<Effort>)>,
    pub instructions: String,
    pub skills: Vec<PackedSkill>,
    /// What the workflow cannot do without.
    pub needs: Vec<Permission>,
    /// Stand for the hooks that the run has before and after tool calls.
    pub guard_hooks: Vec<Digest>,
    pub other_hooks: Vec<Digest>,
    /// The same for its MCP servers, by the rule that names each.
    pub servers: BTreeMap<String, Digest>,
    /// The project's hooks and servers must run in a copy of a trusted commit, which a worker does not have.
    pub is_pinned: bool,
}

#[derive(Serialize, Deserialize)]
pub struct PackedSkill {
    name: String,
    alias: Option<String>,
    description: String,
    body: String,
    fault: Option<String>,
    files: Vec<PackedFile>,
}

#[derive(Serialize, Deserialize)]
struct PackedFile {
    path: PathBuf,
    executable: bool,
    #[serde(with = "binary")]
    bytes: Vec<u8>,
}

impl PackedSkill {
    /// With the files in its folder that are `wanted`. Of one that has a `fault`, only the name goes.
    pub fn new(skill: &Skill, fault: Option<String>, wanted: &dyn Fn(&Path) -> bool) -> Self {
        let Skill { name, alias, description, body, .. } = skill.clone();
        let unsent = |error| format!("its files cannot be sent to workers: {error}");
        match fault.map_or_else(|| pack(&skill.folder, wanted).map_err(unsent), Err) {
            Ok(files) => Self { name, alias, description, body, fault: None, files },
            Err(fault) => {
                Self { name, alias, description: String::new(), body: String::new(), fault: Some(fault), files: vec![] }
            }
        }
    }

    pub fn unpack(&self, folder: &Path) -> io::Result<Skill> {
        fs::create_dir_all(folder)?;
        for PackedFile { path, executable, bytes } in &self.files {
            if !path.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(io::Error::other(format!("{} is outside its skill's folder", path.display())));
            }
            let path = folder.join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&path, bytes)?;
            fs::set_permissions(&path, PermissionsExt::from_mode(if *executable { 0o755 } else { 0o644 }))?;
        }
        Ok(Skill {
            name: self.name.clone(),
            alias: self.alias.clone(),
            description: self.description.clone(),
            body: self.body.clone(),
            path: folder.join("SKILL.md"),
            real_path: folder.join("SKILL.md"),
            folder: folder.into(),
            fault: self.fault.clone(),
        })
    }
}

fn pack(folder: &Path, wanted: &dyn Fn(&Path) -> bool) -> io::Result<Vec<PackedFile>> {
    let (mut files, mut room) = (Vec::new(), MAX_SKILL_BYTES);
    let walk = Walk::new(folder, |path, _| wanted(path) && !fanfold_workspace::holds_secrets(path))?;
    for found in walk.filter(|found| !found.is_link) {
        let (mut file, mut bytes) = (found.open()?, Vec::new());
        let metadata = file.metadata()?;
        let too_large = || io::Error::other(format!("they are over {} MiB", MAX_SKILL_BYTES >> 20));
        room = room.checked_sub(metadata.len()).ok_or_else(too_large)?;
        file.read_to_end(&mut bytes)?;
        let path = found.path.strip_prefix(folder).map_err(io::Error::other)?.into();
        files.push(PackedFile { path, executable: metadata.permissions().mode() & 0o100 != 0, bytes });
    }
    Ok(files)
}

/// What both the run and the worker allow. `sandbox` is the best that the worker's machine has.
pub fn narrow(run: &Policy, worker: &Policy, sandbox: Sandbox) -> Policy {
    fn both<T: Clone + PartialEq>(asked: &[T], allowed: &[T]) -> Vec<T> {
        asked.iter().filter(|item| allowed.contains(item)).cloned().collect()
    }
    let may_write = |folder: &&PathBuf| worker.allows(&Permission::Write(folder.to_path_buf())) && is_resolved(folder);
    Policy {
        allow_web: run.allow_web && worker.allow_web,
        allow_net: run.allows(&Permission::Net) && worker.allows(&Permission::Net),
        rules: both(&run.rules, &worker.rules),
        allow_write: run.allow_write.iter().filter(may_write).cloned().collect(),
        pass_env: both(&run.pass_env, &worker.pass_env),
        sandbox: if run.sandbox == Sandbox::Off && worker.sandbox == Sandbox::Off { Sandbox::Off } else { sandbox },
        ..run.clone()
    }
}

/// On this machine, the name may lead somewhere else.
fn is_resolved(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|real| real == folder)
}
