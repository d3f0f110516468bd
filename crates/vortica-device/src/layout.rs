//! Structs that Rust and C++ share, from one definition.

use crate::Ptr;

/// A type that has a twin in the kernel dialect.
pub trait CppType {
    /// The name of the twin.
    fn cpp_name() -> String;

    /// The declaration of a field of this type, without its semicolon.
    fn cpp_field(name: &str) -> String {
        format!("{} {name}", Self::cpp_name())
    }
}

/// A struct defined by [`shared_struct!`](crate::shared_struct).
pub trait SharedStruct: CppType {
    /// The C++ struct, with assertions that its size and offsets are those of the Rust one.
    fn cpp_definition() -> String;
}

macro_rules! same_name {
    ($($integer:ident)*) => {$(
        impl CppType for $integer {
            fn cpp_name() -> String {
                stringify!($integer).into()
            }
        }
    )*};
}

same_name!(u32 u64 i32 i64);

impl<T: CppType> CppType for Ptr<T> {
    fn cpp_name() -> String {
        format!("{}*", T::cpp_name())
    }
}

impl<T: CppType, const N: usize> CppType for [T; N] {
    fn cpp_name() -> String {
        format!("dialect::Array<{}, {N}>", T::cpp_name())
    }

    fn cpp_field(name: &str) -> String {
        T::cpp_field(&format!("{name}[{N}]"))
    }
}

/// One field, as `shared_struct!` describes it.
pub struct CppField {
    /// The field's name.
    pub name: &'static str,
    /// The [`CppType::cpp_field`] of the field's type.
    pub declare: fn(&str) -> String,
    /// The field's offset in the Rust struct.
    pub offset: usize,
}

/// The text behind [`SharedStruct::cpp_definition`].
pub fn cpp_struct(name: &str, size: usize, fields: &[CppField]) -> String {
    let mut members = String::new();
    let mut checks = format!("static_assert(sizeof({name}) == {size});\n");
    for CppField {
        name: field,
        declare,
        offset,
    } in fields
    {
        members += &format!("    {};\n", declare(field));
        checks += &format!("static_assert(OFFSET_OF({name}, {field}) == {offset});\n");
    }
    format!("struct {name} {{\n{members}}};\n{checks}")
}

/// Defines `#[repr(C)]` structs that are `Pod` and can print their C++ twins.
///
/// Implicit padding is a compile error. The calling crate must depend on `bytemuck`.
///
/// ```
/// use vortica_device::{Ptr, SharedStruct, shared_struct};
///
/// shared_struct! {
///     /// The parameters of a kernel.
///     struct Scale {
///         values: Ptr<u32>,
///         factors: [u32; 2],
///     }
/// }
///
/// assert!(Scale::cpp_definition().contains("u32 factors[2];"));
/// ```
#[macro_export]
macro_rules! shared_struct {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
        }
    )*) => {$(
        $(#[$attribute])*
        #[repr(C)]
        #[derive(Clone, Copy, ::bytemuck::Pod, ::bytemuck::Zeroable)]
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type),*
        }

        impl $crate::CppType for $name {
            fn cpp_name() -> ::std::string::String {
                ::core::stringify!($name).into()
            }
        }

        impl $crate::SharedStruct for $name {
            fn cpp_definition() -> ::std::string::String {
                let fields = [$($crate::CppField {
                    name: ::core::stringify!($field),
                    declare: <$type as $crate::CppType>::cpp_field,
                    offset: ::core::mem::offset_of!($name, $field),
                }),*];
                $crate::cpp_struct(::core::stringify!($name), ::core::mem::size_of::<$name>(), &fields)
            }
        }
    )*};
}
