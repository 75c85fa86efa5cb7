//! Names the shared library, so that programs find it by that name and not by its path at build time.
//! On Linux it also stays loaded after `dlclose`, since it may have installed a signal handler.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librecshard_c.so,-z,nodelete")
        }
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/librecshard_c.dylib");
        }
        _ => {}
    }
}
