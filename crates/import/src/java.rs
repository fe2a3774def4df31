//! As much of Java's syntax as the import reasons about. Anything else is `Unknown`, and stops a translation.

mod body;
mod declarations;
mod literal;
mod node;

use std::collections::HashSet;
use std::rc::Rc;

pub(crate) use declarations::parse;

pub(crate) const CONSTRUCTOR: &str = "<init>";

/// What the classes of one file share.
#[derive(Default)]
pub(crate) struct File {
    /// As it is shown to the user.
    pub(crate) path: String,
    pub(crate) package: String,
    pub(crate) imports: Vec<String>,
    pub(crate) static_imports: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Class {
    pub(crate) file: Rc<File>,
    pub(crate) name: String,
    /// The classes around it, outermost first.
    pub(crate) outer: Vec<String>,
    pub(crate) line: usize,
    pub(crate) is_abstract: bool,
    pub(crate) is_record: bool,
    pub(crate) has_initializer: bool,
    pub(crate) annotations: Annotations,
    pub(crate) supertypes: Vec<Type>,
    pub(crate) fields: Vec<Variable>,
    pub(crate) methods: Vec<Rc<Method>>,
    /// Every identifier in it.
    pub(crate) words: HashSet<String>,
    /// The names that are assigned to outside its constructors.
    pub(crate) assigned: HashSet<String>,
    /// Every call in a top-level class, also in its nested classes and in code that is otherwise `Unknown`.
    pub(crate) calls: Vec<Call>,
}

/// The receiver and the arguments are as they are written, or empty if that is long.
pub(crate) struct Call {
    pub(crate) receiver: String,
    pub(crate) name: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) line: usize,
}

#[derive(Default, Clone)]
pub(crate) struct Type {
    /// Without its arguments, and qualified only if it was written so.
    pub(crate) name: String,
    pub(crate) arguments: String,
}

/// A field or a parameter.
#[derive(Default)]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) declared: Type,
    pub(crate) annotations: Annotations,
    pub(crate) is_static: bool,
    pub(crate) is_final: bool,
    pub(crate) value: Option<Expr>,
}

pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) line: usize,
    pub(crate) returns: Type,
    pub(crate) annotations: Annotations,
    pub(crate) parameters: Vec<Variable>,
    pub(crate) is_variadic: bool,
    pub(crate) is_static: bool,
    pub(crate) body: Option<Statement>,
    pub(crate) words: HashSet<String>,
}

#[derive(Default)]
pub(crate) struct Annotations(pub(crate) Vec<Annotation>);

pub(crate) struct Annotation {
    pub(crate) name: String,
    /// With its package, if it was written so.
    pub(crate) written: String,
    pub(crate) arguments: Vec<(String, Expr)>,
}

pub(crate) enum Statement {
    Block(Vec<Statement>),
    Locals(Vec<Variable>),
    Expr(Expr),
    If(Expr, Box<Statement>, Box<Statement>),
    ForEach(String, Expr, Box<Statement>),
    /// The body and `finally`. What is caught is left out.
    Try(Box<Statement>, Box<Statement>),
    Return(Expr),
    Unknown(String),
}

pub(crate) enum Expr {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(String),
    Text(String),
    Name(String),
    This,
    Super,
    ClassOf(String),
    Field(Box<Expr>, String),
    Call { target: Option<Box<Expr>>, name: String, arguments: Vec<Expr>, line: usize },
    New { class: String, arguments: Vec<Expr>, body: Option<Rc<Class>> },
    Array(Vec<Expr>),
    Lambda(Rc<Lambda>),
    MethodReference(Box<Expr>, String),
    Not(Box<Expr>),
    Binary(Box<Expr>, String, Box<Expr>),
    Conditional(Box<[Expr; 3]>),
    Assign(Box<Expr>, Box<Expr>),
    InstanceOf(Box<Expr>, String, Option<String>),
    Unknown(String),
}

pub(crate) struct Lambda {
    pub(crate) parameters: Vec<String>,
    pub(crate) body: Statement,
}

/// The last part of a dotted name.
pub(crate) fn simple(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Class {
    pub(crate) fn qualified_name(&self) -> String {
        let parts = [&self.file.package].into_iter().chain(&self.outer).chain([&self.name]);
        parts.filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(".")
    }
}

impl Type {
    pub(crate) fn simple(&self) -> &str {
        simple(&self.name)
    }
}

impl Annotations {
    pub(crate) fn get(&self, name: &str) -> Option<&Annotation> {
        self.0.iter().find(|annotation| annotation.name == name)
    }

    pub(crate) fn has_any(&self, names: &[&str]) -> bool {
        self.0.iter().any(|annotation| names.contains(&annotation.name.as_str()))
    }
}

impl Annotation {
    /// The argument that has one of these names.
    pub(crate) fn argument(&self, names: &[&str]) -> Option<&Expr> {
        self.arguments.iter().find(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value)
    }
}
