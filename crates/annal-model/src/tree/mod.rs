//! The tree in which every series has a path, spelled as Apache IoTDB spells it.

mod mapping;
mod path;
mod pattern;
mod spelling;

pub use self::mapping::{PATH_LABEL, Unwritable};
pub use self::path::{Node, TreePath};
pub use self::pattern::{PathPattern, Step};
pub use self::spelling::InvalidPath;
