mod cat;
mod convert;
mod corpus;
mod inspect;
mod parsers;
mod support;
mod usage;
mod validate;
