//! Runs the real binary in scratch folders. One test program, so that it links once.

mod decoded;
mod harness;
mod shapes;

mod assign;
mod build;
mod check;
mod city;
mod decimate;
mod emit;
mod formats;
mod georef;
mod measure;
mod rebuild;
mod stream;
mod texture;
mod view;
