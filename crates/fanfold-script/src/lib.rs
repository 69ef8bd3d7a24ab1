//! Parses workflow scripts and runs them in a QuickJS sandbox.
