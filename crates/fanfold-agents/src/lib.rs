//! Back ends for fanfold: the built-in agent and the dry run.
