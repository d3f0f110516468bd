//! Tells the shared source which backend it is built for.

fn main() {
    println!("cargo::rustc-cfg=backend_2_0_0");
    println!("cargo::rerun-if-changed=build.rs");
}
