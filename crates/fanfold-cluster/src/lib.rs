//! A back end that runs calls on NATS workers, and the worker.
