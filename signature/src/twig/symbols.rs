//! Gives the names and tests of all twigs their numbers.

use super::{
    compile::{Instruction, Target},
    test::Test,
};
use crate::index::{Id, Interner};

/// The number of a [`Target`].
pub(super) type Label = u32;

/// Also the label of an element whose name no twig has.
pub(super) const ANY_ELEMENT: Label = 0;
pub(super) const TEXT: Label = 1;
const FIRST_NAME: Label = 2;

/// An [`Instruction`] in one word: its operand, and then two bits for its [`Action`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Op(pub(super) u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Children,
    Descendants,
    Test,
    Back,
}

impl Op {
    pub(super) const NOTHING: Self = Self::new(Action::Back, 0);

    pub(super) const fn new(action: Action, operand: u32) -> Self {
        Self(operand << 2 | action as u32)
    }

    pub(super) fn action(self) -> Action {
        match self.0 % 4 {
            0 => Action::Children,
            1 => Action::Descendants,
            2 => Action::Test,
            _ => Action::Back,
        }
    }

    pub(super) fn operand(self) -> u32 {
        self.0 >> 2
    }

    pub(super) fn is_step(self) -> bool {
        matches!(self.action(), Action::Children | Action::Descendants)
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    /// Each says first whether it is an attribute's.
    names: Interner<(bool, Box<str>)>,
    tests: Interner<Test>,
    /// How many steps select attributes, and how many text. With none, a document's need not be looked at.
    attribute_steps: usize,
    text_steps: usize,
}

impl Symbols {
    pub(crate) fn add(&mut self, instructions: Vec<Instruction>) -> Box<[Op]> {
        let op = |instruction| match instruction {
            Instruction::Children(target) => Op::new(Action::Children, self.add_label(target)),
            Instruction::Descendants(target) => Op::new(Action::Descendants, self.add_label(target)),
            Instruction::Test(test) => Op::new(Action::Test, self.tests.add(test).0),
            Instruction::Back(count) => Op::new(Action::Back, count),
        };
        // Collected in place, the list would keep the larger allocation of the instructions.
        let mut ops = Vec::with_capacity(instructions.len());
        ops.extend(instructions.into_iter().map(op));
        ops.into()
    }

    fn add_label(&mut self, target: Target) -> Label {
        let is_attribute = matches!(target, Target::Attribute(_));
        self.attribute_steps += usize::from(is_attribute);
        match target {
            Target::AnyElement => ANY_ELEMENT,
            Target::Text => {
                self.text_steps += 1;
                TEXT
            }
            Target::Element(name) | Target::Attribute(name) => {
                FIRST_NAME + self.names.add((is_attribute, name.into())).0
            }
        }
    }

    /// Undoes one `add`.
    pub(crate) fn remove(&mut self, ops: &[Op]) {
        for op in ops {
            match (op.action(), op.operand()) {
                (Action::Test, id) => drop(self.tests.release(id)),
                (Action::Back, _) | (_, ANY_ELEMENT) => {}
                (_, TEXT) => self.text_steps -= 1,
                (_, label) => {
                    self.attribute_steps -= usize::from(self.names[label - FIRST_NAME].0);
                    self.names.release(label - FIRST_NAME);
                }
            }
        }
    }

    #[inline]
    pub(super) fn label(&self, is_attribute: bool, name: &str) -> Option<Label> {
        let id = self.names.find((is_attribute, name), |it| it.0 == is_attribute && *it.1 == *name)?;
        Some(FIRST_NAME + id)
    }

    pub(super) fn test(&self, id: Id) -> &Test {
        &self.tests[id]
    }

    pub(super) fn selects_attributes(&self) -> bool {
        self.attribute_steps > 0
    }

    pub(super) fn selects_text(&self) -> bool {
        self.text_steps > 0
    }
}
