//! What is wrong with a witness.

use std::fmt;

use itertools::Itertools;

/// The cells that are displayed for one constraint.
const CELLS_SHOWN: usize = 48;

/// The faults of a set of traces. Its text has a paragraph for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Up to 16 broken constraints, in order of AIR and first broken row.
    pub constraints: Vec<BrokenConstraint>,
    /// The broken constraints beyond those.
    pub omitted_constraints: usize,
    /// Up to 8 unbalanced messages. If there are 8, there may be more.
    pub messages: Vec<UnbalancedMessage>,
}

/// A row of an AIR's trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The AIR's index in the key.
    pub air: usize,
    /// The AIR's name.
    pub air_name: String,
    /// The row, from 0.
    pub row: usize,
}

/// A constraint that is not zero on every row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokenConstraint {
    /// The first row that breaks it.
    pub place: Place,
    /// How many rows do.
    pub rows: usize,
    /// The constraint's index in the key, which sorts constraints and drops repeated ones.
    pub index: usize,
    /// The constraint, cut short if it is very long. `main[3]'` is a cell of the next row.
    pub expression: String,
    /// The constraint's value on that row.
    pub value: u32,
    /// The name and value of everything that it reads.
    pub cells: Vec<(String, u32)>,
}

/// A message that is not received as often as it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnbalancedMessage {
    /// The bus's index.
    pub bus: u16,
    /// The message.
    pub fields: Vec<u32>,
    /// How much more often it is sent than received.
    pub surplus: i32,
    /// Up to 8 rows that send it, and then up to 8 that receive it.
    pub occurrences: Vec<Occurrence>,
    /// The rows beyond those.
    pub omitted: usize,
}

/// A row that sends or receives a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occurrence {
    /// The row.
    pub place: Place,
    /// The interaction's index in its AIR.
    pub interaction: usize,
    /// How often it sends the message. A row that receives it has a negative count.
    pub count: i32,
}

impl Diagnosis {
    /// Whether every constraint holds and every bus is balanced.
    pub fn is_clean(&self) -> bool {
        self.constraints.is_empty() && self.messages.is_empty()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_clean() {
            return f.write_str("every constraint holds, and every bus is balanced");
        }
        let more = self.omitted_constraints;
        let paragraphs = self
            .constraints
            .iter()
            .map(ToString::to_string)
            .chain((more > 0).then(|| format!("{more} more constraints are broken")))
            .chain(self.messages.iter().map(ToString::to_string));
        paragraphs.format("\n").fmt(f)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AIR {} ({}), row {}", self.air, self.air_name, self.row)
    }
}

impl fmt::Display for BrokenConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} breaks constraint {}", self.place, self.index)?;
        if self.rows > 1 {
            write!(f, ", as do {} later rows", self.rows - 1)?;
        }
        write!(f, ":\n  {} = {}, not 0", self.expression, self.value)?;
        if !self.cells.is_empty() {
            let shown = self.cells.iter().take(CELLS_SHOWN);
            let shown = shown.map(|(name, value)| format!("{name} = {value}"));
            let more = (self.cells.len() > CELLS_SHOWN).then(|| "…".to_owned());
            write!(f, "\n  where {}", shown.chain(more).format(", "))?;
        }
        Ok(())
    }
}

impl fmt::Display for UnbalancedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (more, less) = if self.surplus > 0 {
            ("sent", "received")
        } else {
            ("received", "sent")
        };
        let bus = self.bus;
        let fields = &self.fields;
        let times = self.surplus.abs();
        write!(
            f,
            "on bus {bus}, the message {fields:?} is {more} {times}× more than it is {less}:"
        )?;
        for Occurrence {
            place,
            interaction,
            count,
        } in &self.occurrences
        {
            let verb = if *count > 0 { "sends" } else { "receives" };
            write!(
                f,
                "\n  {place} {verb} it {}×, in interaction {interaction}",
                count.abs()
            )?;
        }
        if self.omitted > 0 {
            write!(f, "\n  and {} more rows", self.omitted)?;
        }
        Ok(())
    }
}
