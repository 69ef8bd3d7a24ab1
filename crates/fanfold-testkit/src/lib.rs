//! Test support: a scripted model server and a sealed harness for the binary.
