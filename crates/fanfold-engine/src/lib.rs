//! Runs a workflow script: replay, slots, money, pauses and the journal.
