//! A tool's result as a model can take it. What is too long, or is not text, goes to a file in the temporary folder.

use std::{io::Write, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use fanfold_core::{Content, Footprint, excerpt};
use serde_json::{Value, json};

use crate::{Tool, arguments::Arguments, bounds::Bounds, files, rejection::Rejection};

/// About 12,000 tokens.
const MAX_TEXT_BYTES: usize = 50_000;

pub(super) async fn read(result: &Value, bounds: &Arc<Bounds>) -> Result<Content, Rejection> {
    let blocks = result["content"].as_array().map_or_default(Vec::as_slice);
    let is_error = result["isError"] == true;
    let mut parts = Vec::new();
    for block in blocks {
        let inner = block.get("resource").unwrap_or(block);
        let Some(data) = inner["data"].as_str().or(inner["blob"].as_str()) else {
            parts.push(inner["text"].as_str().map_or_else(|| inner.to_string(), str::to_owned));
            continue;
        };
        let kind = excerpt(inner["mimeType"].as_str().unwrap_or("data"), 60);
        let bytes = BASE64_STANDARD.decode(data).map_err(|_| "it is not base64".to_owned());
        let saved = bytes.and_then(|bytes| save(&bytes, "bin", bounds));
        // A result is either text or one image. Read holds an image to what providers accept.
        if let (Ok(path), [_], false) = (&saved, blocks, is_error)
            && let Ok(image @ Content::Image { .. }) = view(path, bounds).await
        {
            return Ok(image);
        }
        parts.push(format!("[Some {kind}. {}]", whereabouts(saved)));
    }
    if let (true, Some(structured)) = (parts.is_empty(), result.get("structuredContent")) {
        parts.push(structured.to_string());
    }
    let mut text = parts.join("\n");
    if text.len() > MAX_TEXT_BYTES {
        let (size, whole) = (text.len(), whereabouts(save(text.as_bytes(), "txt", bounds)));
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text += &format!("\n[The rest of {size} bytes is left out. {whole}]");
    } else if text.trim().is_empty() {
        text = "[No output]".into();
    }
    if is_error { Err(Rejection::Failed(text)) } else { Ok(Content::Text(text)) }
}

async fn view(path: &str, bounds: &Arc<Bounds>) -> Result<Content, Rejection> {
    let input = json!({ "file_path": path });
    files::read(bounds, Arguments::new(Tool::Read, &input)?, &mut Footprint::default()).await
}

/// Gives the path by which agents know the file.
fn save(bytes: &[u8], extension: &str, bounds: &Bounds) -> Result<String, String> {
    let (mut file, path) = bounds.create_temporary("result", extension).map_err(|error| error.to_string())?;
    file.write_all(bytes).map_err(|error| error.to_string())?;
    Ok(path.display().to_string())
}

fn whereabouts(saved: Result<String, String>) -> String {
    saved.map_or_else(|error| format!("It could not be saved: {error}"), |path| format!("Read can open it at {path}"))
}
