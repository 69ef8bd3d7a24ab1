//! What an agent can touch: its tools, their bounds and the OS sandbox.
