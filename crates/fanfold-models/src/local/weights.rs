//! The converted model: one GGUF file of quantised tensors, under their original names, with its [`Description`].

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter},
    path::{Path, PathBuf},
};

use candle_core::{
    DType, Device, Error, Tensor,
    quantized::{GgmlDType, QTensor, gguf_file},
    safetensors::MmapedSafetensors,
};

use super::{
    ModelName,
    description::Description,
    setback::{Progress, Setback},
};

const DESCRIPTION_KEY: &str = "fanfold.description";

pub fn convert(
    model: &ModelName,
    description: &Description,
    shards: &[PathBuf],
    output: &Path,
    progress: &mut dyn Progress,
) -> Result<(), Setback> {
    // SAFETY: the mapped files must not change, and they are written only under the lock that the caller holds.
    let originals = unsafe { MmapedSafetensors::multi(shards) }.map_err(Setback::unusable("weights"))?;
    let mut names: Vec<_> = originals.tensors().into_iter().map(|(name, _)| name).collect();
    names.sort();
    let mut tensors = Vec::new();
    for name in &names {
        progress.steps(&format!("Converting {model}"), tensors.len(), names.len())?;
        let tensor = originals.load(name, &Device::Cpu).and_then(|tensor| quantise(&tensor));
        tensors.push(tensor.map_err(Setback::unusable("weights"))?);
    }

    let tensors: Vec<_> = names.iter().map(String::as_str).zip(&tensors).collect();
    write(output, description, &tensors).map_err(|error| {
        // The space is better given back, since the next try starts over.
        let _ = fs::remove_file(output);
        Setback::disk(output)(error)
    })
}

/// Eight bits a weight. Four would take a third less memory, but cost the default model much of its judgement.
fn quantise(tensor: &Tensor) -> Result<QTensor, Error> {
    let in_blocks = matches!(tensor.dims(), [_, columns] if columns.is_multiple_of(GgmlDType::Q8_0.block_size()));
    QTensor::quantize(&tensor.to_dtype(DType::F32)?, if in_blocks { GgmlDType::Q8_0 } else { GgmlDType::F32 })
}

fn write(path: &Path, description: &Description, tensors: &[(&str, &QTensor)]) -> io::Result<()> {
    let description = gguf_file::Value::String(serde_json::to_string(description)?);
    let mut file = BufWriter::new(File::create(path)?);
    gguf_file::write(&mut file, &[(DESCRIPTION_KEY, &description)], tensors).map_err(|error| match error {
        Error::Io(error) => error,
        other => io::Error::other(other),
    })?;
    file.into_inner()?.sync_all()
}

/// A converted model, open for reading.
pub struct Weights {
    file: BufReader<File>,
    content: gguf_file::Content,
}

impl Weights {
    pub fn open(path: &Path) -> Result<(Self, Description), Error> {
        let mut file = BufReader::new(File::open(path)?);
        let content = gguf_file::Content::read(&mut file)?;
        let description = content.metadata.get(DESCRIPTION_KEY).ok_or_else(|| Error::msg("it has no description"))?;
        let description = serde_json::from_str(description.to_string()?).map_err(Error::msg)?;
        Ok((Self { file, content }, description))
    }

    pub fn has(&self, name: &str) -> bool {
        self.content.tensor_infos.contains_key(name)
    }

    pub fn read(&mut self, name: &str) -> Result<QTensor, Error> {
        self.content.tensor(&mut self.file, name, &Device::Cpu)
    }
}
