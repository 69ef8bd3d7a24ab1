//! The folder of converted models, and how a model gets into it.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde_json::Value;

use super::{
    Hub, ModelName,
    description::{Description, Shape},
    hub::Downloader,
    name::is_plain,
    setback::{Progress, Setback},
    vocabulary::Vocabulary,
    weights,
};

/// The number is that of the format: change it whenever an older file would be misread.
const MODEL_FILE: &str = "model-1.gguf";
const SINGLE_SHARD: &str = "model.safetensors";
const LOCK_POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    hub: Hub,
}

impl Cache {
    pub fn new(root: PathBuf, hub: Hub) -> Self {
        Self { root, hub }
    }

    /// The converted model's file. If it is already there, this needs no network and writes nothing.
    pub fn obtain(&self, model: &ModelName, progress: &mut dyn Progress) -> Result<PathBuf, Setback> {
        let folder = self.root.join("models").join(model.as_str());
        let (converted, downloads) = (folder.join(MODEL_FILE), folder.join("downloads"));
        if !converted.exists() {
            let _lock = lock(&folder, model, progress)?;
            if !converted.exists() {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                let runtime = runtime.map_err(|error| Setback::Network(error.to_string()))?;
                let downloader = Downloader::new(&self.hub, model, &downloads)?;
                let description = runtime.block_on(describe(&downloader, progress))?;
                let shards = runtime.block_on(fetch_shards(&downloader, progress))?;

                let draft = downloads.join("converting");
                weights::convert(model, &description, &shards, &draft, progress)?;
                fs::rename(&draft, &converted).map_err(Setback::disk(&converted))?;
            }
        }
        // This also clears what a process that was killed just after converting left. A failure only costs space.
        let _ = fs::remove_dir_all(downloads);
        Ok(converted)
    }
}

/// Held until the file is dropped or the process dies.
fn lock(folder: &Path, model: &ModelName, progress: &mut dyn Progress) -> Result<File, Setback> {
    let path = folder.join("lock");
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(Setback::disk(folder))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Setback::disk(&path)(error)),
            Err(TryLockError::WouldBlock) => {
                progress.steps(&format!("Waiting for another fanfold to prepare {model}"), 0, 1)?;
                thread::sleep(LOCK_POLL);
            }
        }
    }
}

/// Comes first, so that a model that cannot be used is refused before gigabytes are spent on it.
async fn describe(downloader: &Downloader<'_>, progress: &mut dyn Progress) -> Result<Description, Setback> {
    let shape = Shape::from_config(&fetch_json(downloader, "config.json", progress).await?)?;
    let settings = fetch_json(downloader, "tokenizer_config.json", progress).await?;
    let chat_template = match settings["chat_template"].as_str() {
        Some(template) => template.to_owned(),
        None => match fetch_text(downloader, "chat_template.jinja", progress).await {
            Err(Setback::Missing(_)) => return Err(Setback::Unsupported("it has no chat template".into())),
            template => template?,
        },
    };
    let token = |name: &str| settings[name].as_str().or(settings[name]["content"].as_str()).unwrap_or("").to_owned();
    let description = Description {
        shape,
        tokenizer: fetch_text(downloader, "tokenizer.json", progress).await?,
        chat_template,
        bos_token: token("bos_token"),
        eos_token: token("eos_token"),
    };
    Vocabulary::new(&description)?;
    Ok(description)
}

async fn fetch_shards(downloader: &Downloader<'_>, progress: &mut dyn Progress) -> Result<Vec<PathBuf>, Setback> {
    match downloader.fetch(SINGLE_SHARD, progress).await {
        Err(Setback::Missing(_)) => {}
        single => return Ok(vec![single?]),
    }
    let index = match fetch_json(downloader, "model.safetensors.index.json", progress).await {
        Err(Setback::Missing(_)) => return Err(Setback::Missing(SINGLE_SHARD.into())),
        index => index?,
    };
    let files = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
    let mut shards = Vec::new();
    for file in files.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
        if !is_plain(file) {
            return Err(Setback::Unsupported(format!("its index of weights names the file {file:?}")));
        }
        shards.push(downloader.fetch(file, progress).await?);
    }
    Ok(shards)
}

async fn fetch_text(downloader: &Downloader<'_>, file: &str, progress: &mut dyn Progress) -> Result<String, Setback> {
    let path = downloader.fetch(file, progress).await?;
    String::from_utf8(fs::read(&path).map_err(Setback::disk(&path))?).map_err(Setback::unusable(file))
}

async fn fetch_json(downloader: &Downloader<'_>, file: &str, progress: &mut dyn Progress) -> Result<Value, Setback> {
    serde_json::from_str(&fetch_text(downloader, file, progress).await?).map_err(Setback::unusable(file))
}
