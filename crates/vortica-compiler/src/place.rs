//! Where an encoded instruction finds its values, in Rust and in C++ alike.

macro_rules! shared_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$inner])* $variant,)* }

        impl $name {
            pub(crate) const CPP: &str = concat!(
                "enum class ", stringify!($name), " { ", $(stringify!($variant), ", ",)* "};\n"
            );
            #[cfg(test)]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}
pub(crate) use shared_enum;

shared_enum! {
    /// Where a value is.
    Place {
        /// The result of the instruction before. As a destination: nowhere else.
        Previous,
        Register,
        Variable,
        Constant,
        Public,
        /// A slot of slow memory, for when the registers run out.
        Spill,
    }
}
