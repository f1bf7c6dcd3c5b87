//! The macros that make a schema's types Bevy's.

/// Use it in place of `greenroom::include_schema!`. It also makes each component of the schema a
/// Bevy component, and adds `pub fn greenroom_plugin(game)`, which knows all the schema's types.
#[macro_export]
macro_rules! include_schema {
    ($($name:literal)?) => {
        ::greenroom::include_schema!($($name)?);
        ::greenroom::list_schema!($crate::__adopt_types $(, $name)?);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __adopt_types {
    (inputs: [$($input:ty),*], components: [$($component:ty),*], events: [$($event:ty),*]) => {
        $(impl $crate::__component::Component for $component {
            const STORAGE_TYPE: $crate::__component::StorageType =
                $crate::__component::StorageType::Table;
            type Mutability = $crate::__component::Mutable;
        })*

        /// The plug-in for a game of this schema.
        #[allow(dead_code, unreachable_pub)]
        pub fn greenroom_plugin(game: ::greenroom::Game) -> $crate::GreenroomPlugin {
            $crate::GreenroomPlugin::__new(game)
                $(.__input::<$input>())*
                $(.__component::<$component>())*
                $(.__event::<$event>())*
        }
    };
}
