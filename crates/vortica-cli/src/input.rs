//! `--input` and `--input-file`, whose items the guest reads in the order in which they were given.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use vortica_openvm::{Error, Input};

const SPELLED: &str = "input";
const RAW: &str = "input-file";

/// Each argument, with the name of its option.
pub struct InputArgs(Vec<(&'static str, OsString)>);

impl InputArgs {
    pub fn read(&self) -> Result<Input, Error> {
        let from_stdin = self
            .0
            .iter()
            .filter(|(option, value)| *option == RAW && value == "-");
        if from_stdin.count() > 1 {
            return Err(Error::BadFile {
                path: "standard input".into(),
                problem: "it can be read only once; give one --input-file -".into(),
            });
        }
        let mut input = Input::default();
        for (option, value) in &self.0 {
            match *option {
                RAW => input.push_file(Path::new(value))?,
                _ => input.push(value)?,
            }
        }
        Ok(input)
    }

    /// The files that it may have read.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|(_, value)| value.into())
    }
}

// The derived forms would lose the order between the two options.
impl FromArgMatches for InputArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for option in [SPELLED, RAW] {
            let places = matches.indices_of(option).into_iter().flatten();
            let values = matches.get_many::<OsString>(option).into_iter().flatten();
            given.extend(places.zip(values.map(|value| (option, value.clone()))));
        }
        given.sort();
        Ok(Self(given.into_iter().map(|(_, it)| it).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for InputArgs {
    fn augment_args(command: Command) -> Command {
        let option = |name| {
            let repeated = Arg::new(name).long(name).action(ArgAction::Append);
            repeated.value_parser(value_parser!(OsString))
        };
        command
            .arg(option(SPELLED).value_name("HEX|FILE").help(
                "Hex (01 then bytes, or 02 then bytes as little-endian field elements), or a JSON file with an \
                 \"input\" array of those; may be repeated",
            ))
            .arg(option(RAW).value_name("FILE").help(
                "A file whose bytes are one item, or - for standard input; may be repeated, and mixed \
                 with --input",
            ))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
