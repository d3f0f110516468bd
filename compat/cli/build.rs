//! Lets the executable find `libcudart` beside itself, or where `scripts/install` puts it.

fn main() {
    println!("cargo:rustc-link-arg-bins=-Wl,-rpath,$ORIGIN:$ORIGIN/../lib/vortica");
}
