//! The files of a Llama with random weights, whose tokens are bytes.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use serde_json::{Map, Value, json};

use super::hub::Files;

pub const WEIGHTS: &str = "model.safetensors";
const WIDTH: usize = 32;
const LAYERS: usize = 2;
const MARKERS: [&str; 2] = ["<|start|>", "<|end|>"];

pub fn files(seed: u64) -> Files {
    let template = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|start|>";
    let settings = json!({ "eos_token": { "content": "<|end|>" }, "chat_template": template });
    [("config.json", config()), ("tokenizer.json", tokenizer()), ("tokenizer_config.json", settings)]
        .map(|(name, json)| (name.to_owned(), json.to_string().into_bytes()))
        .into_iter()
        .chain([(WEIGHTS.to_owned(), safetensors(tensors(seed)))])
        .collect()
}

pub fn config() -> Value {
    json!({
        "model_type": "llama", "hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 512, "rms_norm_eps": 1e-5,
    })
}

pub fn tensors(seed: u64) -> Vec<(String, Tensor)> {
    let vocabulary = 256 + MARKERS.len();
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), vec![vocabulary, WIDTH]),
        ("lm_head".to_owned(), vec![vocabulary, WIDTH]),
        ("model.norm".to_owned(), vec![WIDTH]),
    ];
    for layer in 0..LAYERS {
        let mut add = |parts: &[&str], shape: &[usize]| {
            shapes.extend(parts.iter().map(|part| (format!("model.layers.{layer}.{part}"), shape.to_vec())));
        };
        add(&["input_layernorm", "post_attention_layernorm"], &[WIDTH]);
        add(&["self_attn.k_proj", "self_attn.v_proj"], &[WIDTH / 2, WIDTH]);
        add(
            &["self_attn.q_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
            &[WIDTH, WIDTH],
        );
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    let random = |(name, shape): (String, Vec<usize>)| {
        let values = (0..shape.iter().product()).map(|_| rng.f32() * 2.0 - 1.0).collect();
        let tensor = Tensor::from_vec(values, shape, &Device::Cpu).unwrap();
        (format!("{name}.weight"), tensor.to_dtype(DType::BF16).unwrap())
    };
    shapes.into_iter().map(random).collect()
}

pub fn safetensors(tensors: Vec<(String, Tensor)>) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    candle_core::safetensors::save(&HashMap::from_iter(tensors), file.path()).unwrap();
    std::fs::read(file.path()).unwrap()
}

fn tokenizer() -> Value {
    // Byte-level tokenizers spell the unprintable bytes with the characters from U+0100 on.
    let mut stand_ins = '\u{100}'..;
    let mut spell = |byte: u8| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte),
        _ => stand_ins.next().unwrap(),
    };
    let vocab: Map<_, _> = (0..=u8::MAX).map(|byte| (spell(byte).to_string(), byte.into())).collect();
    let marker = |(content, id): (&&str, u32)| {
        json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false });
    json!({
        "version": "1.0", "added_tokens": MARKERS.iter().zip(256..).map(marker).collect::<Vec<_>>(),
        "pre_tokenizer": bytes, "decoder": bytes, "model": { "type": "BPE", "vocab": vocab, "merges": [] },
    })
}
