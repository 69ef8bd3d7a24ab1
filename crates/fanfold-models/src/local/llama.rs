//! The Llama computation. candle's own cannot rewind to an arbitrary token, which sharing a prompt's opening needs.

use candle_core::{DType, Device, Module, Result, Tensor, quantized::QMatMul};
use candle_nn::{
    ops::{rms_norm, softmax_last_dim},
    rotary_emb::rope,
};

use super::{CONTEXT_TOKENS, description::Shape, weights::Weights};

/// Absent when the model uses its embedding for this too.
const OUTPUT: &str = "lm_head.weight";

pub struct Llama {
    shape: Shape,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    output: QMatMul,
    /// The tokens whose keys and values the layers hold.
    evaluated: Vec<u32>,
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    attention_output: QMatMul,
    feed_forward_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
    /// Heads × context × head size. Zeroed pages take no memory until they are written.
    keys: Tensor,
    values: Tensor,
}

/// Where a batch of tokens stands in the context.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    /// Minus infinity wherever a token would see one that comes after it.
    mask: Tensor,
}

impl Llama {
    pub fn load(weights: &mut Weights, mut shape: Shape) -> Result<Self> {
        shape.max_position_embeddings = shape.max_position_embeddings.min(CONTEXT_TOKENS as usize);
        let embedding = matrix(weights, "model.embed_tokens.weight")?;
        Ok(Self {
            shape,
            layers: (0..shape.num_hidden_layers).map(|n| Layer::load(weights, n, &shape)).collect::<Result<_>>()?,
            norm: vector(weights, "model.norm.weight")?,
            output: if weights.has(OUTPUT) { matrix(weights, OUTPUT)? } else { embedding.clone() },
            embedding,
            evaluated: Vec::new(),
        })
    }

    pub fn context_tokens(&self) -> usize {
        self.shape.max_position_embeddings
    }

    /// Forgets all but the opening that it shares with `tokens`, and returns that opening's length.
    pub fn rewind_to(&mut self, tokens: &[u32]) -> usize {
        let shared = self.evaluated.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count();
        self.evaluated.truncate(shared);
        shared
    }

    /// Adds `tokens` to the context, and scores each token that could follow.
    pub fn advance(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let positions = Positions::new(self.evaluated.len(), tokens.len(), &self.shape)?;
        let mut state = self.embedding.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &self.layers {
            state = (layer.attend(&state, &positions, &self.shape)? + state)?;
            state = (layer.feed_forward(&state, &self.shape)? + state)?;
        }
        self.evaluated.extend(tokens);
        let last = rms_norm(&state.narrow(0, tokens.len() - 1, 1)?, &self.norm, self.shape.rms_norm_eps)?;
        self.output.forward(&last)?.squeeze(0)?.to_vec1()
    }
}

impl Layer {
    fn load(weights: &mut Weights, index: usize, shape: &Shape) -> Result<Self> {
        let name = |part: &str| format!("model.layers.{index}.{part}.weight");
        let memory = (shape.key_value_heads(), shape.max_position_embeddings, shape.head_size());
        Ok(Self {
            attention_norm: vector(weights, &name("input_layernorm"))?,
            query: matrix(weights, &name("self_attn.q_proj"))?,
            key: matrix(weights, &name("self_attn.k_proj"))?,
            value: matrix(weights, &name("self_attn.v_proj"))?,
            attention_output: matrix(weights, &name("self_attn.o_proj"))?,
            feed_forward_norm: vector(weights, &name("post_attention_layernorm"))?,
            gate: matrix(weights, &name("mlp.gate_proj"))?,
            up: matrix(weights, &name("mlp.up_proj"))?,
            down: matrix(weights, &name("mlp.down_proj"))?,
            keys: Tensor::zeros(memory, DType::F32, &Device::Cpu)?,
            values: Tensor::zeros(memory, DType::F32, &Device::Cpu)?,
        })
    }

    fn attend(&self, state: &Tensor, positions: &Positions, shape: &Shape) -> Result<Tensor> {
        let (count, size) = (state.dim(0)?, shape.head_size());
        let seen = positions.start + count;
        let input = rms_norm(state, &self.attention_norm, shape.rms_norm_eps)?;
        let by_head =
            |matrix: &QMatMul| matrix.forward(&input)?.reshape((count, (), size))?.transpose(0, 1)?.contiguous();
        let rotated = |heads: Tensor| rope(&heads.unsqueeze(0)?, &positions.cos, &positions.sin)?.squeeze(0);
        self.keys.slice_set(&rotated(by_head(&self.key)?)?, 1, positions.start)?;
        self.values.slice_set(&by_head(&self.value)?, 1, positions.start)?;

        // Query heads that share their keys are stacked, so that the keys need no copying.
        let queries = rotated(by_head(&self.query)?)?.reshape((shape.key_value_heads(), (), size))?;
        let scores = (queries / (size as f64).sqrt())?.matmul(&self.keys.narrow(1, 0, seen)?.t()?)?;
        let masked = scores.reshape(((), count, seen))?.broadcast_add(&positions.mask)?;
        let mixed = softmax_last_dim(&masked)?.reshape(scores.shape())?.matmul(&self.values.narrow(1, 0, seen)?)?;
        self.attention_output.forward(&mixed.reshape(((), count, size))?.transpose(0, 1)?.reshape((count, ()))?)
    }

    fn feed_forward(&self, state: &Tensor, shape: &Shape) -> Result<Tensor> {
        let input = rms_norm(state, &self.feed_forward_norm, shape.rms_norm_eps)?;
        self.down.forward(&(self.gate.forward(&input)?.silu()? * self.up.forward(&input)?)?)
    }
}

impl Positions {
    fn new(start: usize, count: usize, shape: &Shape) -> Result<Self> {
        let (end, pairs) = (start + count, shape.head_size() / 2);
        let angle = |position: usize, pair: usize| position as f32 / shape.rope_theta.powf(pair as f32 / pairs as f32);
        let angles = (start..end).flat_map(|position| (0..pairs).map(move |pair| angle(position, pair)));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, pairs))?;
        let mask = (start..end).flat_map(|own| (0..end).map(move |n| if n > own { f32::NEG_INFINITY } else { 0.0 }));
        let mask = Tensor::from_iter(mask, &Device::Cpu)?.reshape((count, end))?;
        Ok(Self { start, cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

fn matrix(weights: &mut Weights, name: &str) -> Result<QMatMul> {
    QMatMul::from_qtensor(weights.read(name)?)
}

fn vector(weights: &mut Weights, name: &str) -> Result<Tensor> {
    weights.read(name)?.dequantize(&Device::Cpu)
}
