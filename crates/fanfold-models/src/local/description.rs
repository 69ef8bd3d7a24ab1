//! Everything about a model but its weights.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::setback::Setback;

#[derive(Serialize, Deserialize)]
pub struct Description {
    pub shape: Shape,
    /// The text of `tokenizer.json`.
    pub tokenizer: String,
    pub chat_template: String,
    pub bos_token: String,
    pub eos_token: String,
}

/// The fields of `config.json` that the computation depends on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default = "original_rope_theta")]
    pub rope_theta: f32,
}

fn original_rope_theta() -> f32 {
    10_000.0
}

impl Shape {
    /// Refuses a variant that would load, and then give nonsense.
    pub fn from_config(config: &Value) -> Result<Self, Setback> {
        if config["model_type"] != "llama" {
            return Err(Setback::Unsupported(format!("its architecture is {}", config["model_type"])));
        }
        let variants = [
            ("rope_scaling", !config["rope_scaling"].is_null()),
            ("rope_parameters", config["rope_parameters"]["rope_type"].as_str().is_some_and(|kind| kind != "default")),
            ("attention_bias", config["attention_bias"] == true),
            ("mlp_bias", config["mlp_bias"] == true),
            ("hidden_act", config["hidden_act"].as_str().is_some_and(|function| function != "silu")),
            ("quantization_config", !config["quantization_config"].is_null()),
        ];
        if let Some((field, _)) = variants.iter().find(|(_, used)| *used) {
            return Err(Setback::Unsupported(format!("the {field} in its config.json is not supported")));
        }
        let mut shape = Self::deserialize(config).map_err(Setback::unusable("config.json"))?;
        if let Some(theta) = config["rope_parameters"]["rope_theta"].as_f64() {
            shape.rope_theta = theta as f32;
        }
        if shape.num_attention_heads == 0 || !shape.num_attention_heads.is_multiple_of(shape.key_value_heads()) {
            return Err(Setback::Unsupported("its config.json has an impossible number of attention heads".into()));
        }
        Ok(shape)
    }

    pub fn key_value_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }
}
