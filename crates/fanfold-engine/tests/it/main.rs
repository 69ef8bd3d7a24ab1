//! The engine and a real script VM, in a simulated world where every order of events comes from a seed.

mod agent;
mod ownership;
mod properties;
mod rules;
mod scripts;
mod steps;
mod world;
