//! A script's variables and how it uses them, read from its text.

use std::collections::HashMap;

use tree_sitter::{Node, Parser};

/// What is nested deeper is not read, so that the stack holds.
const MAX_DEPTH: usize = 200;

/// An index into `Names::variables`.
pub(crate) type VariableId = usize;

#[derive(Default)]
pub(crate) struct Variable<'s> {
    pub(crate) name: &'s str,
    pub(crate) is_global: bool,
    /// What is assigned or passed to it: another variable, or `None` for any other value.
    pub(crate) values: Vec<Option<VariableId>>,
    pub(crate) functions: Vec<Function>,
    /// The lines on which it is read.
    pub(crate) reads: Vec<usize>,
    /// The arguments of each call of it.
    calls: Vec<Vec<Option<VariableId>>>,
}

pub(crate) struct Function {
    pub(crate) line: usize,
    pub(crate) parameters: Vec<VariableId>,
    /// Whether it is declared at the top level, outside any condition.
    pub(crate) is_unconditional: bool,
}

/// `owner.name` or `owner:name`.
pub(crate) struct Member<'s> {
    pub(crate) owner: VariableId,
    pub(crate) name: &'s str,
    pub(crate) line: usize,
    /// Whether it follows a dot and is used as no method can be: compared, indexed, or called without its owner.
    pub(crate) is_used_as_field: bool,
}

#[derive(Default)]
pub(crate) struct Names<'s> {
    pub(crate) variables: Vec<Variable<'s>>,
    pub(crate) members: Vec<Member<'s>>,
    /// Whether every assignment has been seen. `_G[name] = …` hides one, and so does text that was not read.
    pub(crate) is_complete: bool,
    source: &'s [u8],
    globals: HashMap<&'s str, VariableId>,
    /// The locals in scope, innermost last.
    locals: Vec<VariableId>,
    depth: usize,
}

fn line(node: Node<'_>) -> usize {
    node.start_position().row + 1
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn child<'t>(node: Node<'t>, kind: &str) -> Option<Node<'t>> {
    children(node).into_iter().find(|child| child.kind() == kind)
}

/// The names before an `=` or an `in`, without their types.
fn targets(statement: Node<'_>) -> Vec<Node<'_>> {
    let Some(list) = child(statement, "variable_list") else { return Vec::new() };
    list.children_by_field_name("name", &mut list.walk()).collect()
}

impl<'s> Names<'s> {
    pub(crate) fn read(source: &'s [u8]) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_luau::LANGUAGE.into()).ok()?;
        let tree = parser.parse(source, None)?;
        let mut names = Self { source, is_complete: !tree.root_node().has_error(), ..Self::default() };
        names.visit(tree.root_node());
        names.pass_arguments();
        Some(names)
    }

    /// A function that is also handed around as a value may be given anything.
    fn pass_arguments(&mut self) {
        let mut passed = Vec::new();
        for Variable { functions, calls, reads, .. } in &self.variables {
            for (position, &parameter) in functions.iter().flat_map(|each| each.parameters.iter().enumerate())
            {
                passed.extend(calls.iter().map(|call| (parameter, call.get(position).copied().flatten())));
                passed.extend((reads.len() > calls.len()).then_some((parameter, None)));
            }
        }
        passed.into_iter().for_each(|(parameter, value)| self.variables[parameter].values.push(value));
    }

    fn text(&self, node: Node<'_>) -> &'s str {
        node.utf8_text(self.source).unwrap_or_default()
    }

    fn add(&mut self, name: &'s str, is_global: bool) -> VariableId {
        self.variables.push(Variable { name, is_global, ..Variable::default() });
        self.variables.len() - 1
    }

    fn declare(&mut self, name: &'s str) -> VariableId {
        let id = self.add(name, false);
        self.locals.push(id);
        id
    }

    fn global(&mut self, name: &'s str) -> VariableId {
        let id = self.globals.get(name).copied().unwrap_or_else(|| self.add(name, true));
        self.globals.insert(name, id);
        id
    }

    fn find(&mut self, name: &'s str) -> VariableId {
        let local = self.locals.iter().rev().copied().find(|&id| self.variables[id].name == name);
        local.unwrap_or_else(|| self.global(name))
    }

    /// Gives the variable, if the node is just that.
    fn visit(&mut self, node: Node<'_>) -> Option<VariableId> {
        if self.depth == MAX_DEPTH {
            self.is_complete = false;
            return None;
        }
        self.depth += 1;
        let variable = (node.kind() == "identifier").then(|| self.find(self.text(node)));
        match variable {
            Some(id) => self.variables[id].reads.push(line(node)),
            None => self.visit_compound(node),
        }
        self.depth -= 1;
        variable
    }

    fn visit_field(&mut self, node: Node<'_>, field: &str) -> Option<VariableId> {
        self.visit(node.child_by_field_name(field)?)
    }

    fn visit_all(&mut self, node: Option<Node<'_>>) -> Vec<Option<VariableId>> {
        node.into_iter().flat_map(children).map(|child| self.visit(child)).collect()
    }

    fn visit_compound(&mut self, node: Node<'_>) {
        let outer = self.locals.len();
        match node.kind() {
            "type_definition" => {}
            "cast_expression" => _ = children(node).first().map(|&value| self.visit(value)),
            "field" if node.child(0).is_some_and(|first| first.kind() != "[") => {
                self.visit_field(node, "value");
            }
            "variable_declaration" => self.assign(child(node, "assignment_statement").unwrap_or(node), true),
            "assignment_statement" => self.assign(node, false),
            "function_declaration" => self.declare_function(node),
            "function_definition" => _ = self.function(node, false),
            "function_call" => {
                let callee = self.visit_field(node, "name");
                let arguments = self.visit_all(node.child_by_field_name("arguments"));
                callee.into_iter().for_each(|id| self.variables[id].calls.push(arguments.clone()));
            }
            "dot_index_expression" | "method_index_expression" => _ = self.member(node),
            "for_generic_clause" => {
                self.visit_all(child(node, "expression_list"));
                targets(node).into_iter().for_each(|name| _ = self.declare(self.text(name)));
            }
            "for_numeric_clause" => {
                ["start", "end", "step"].into_iter().for_each(|field| _ = self.visit_field(node, field));
                node.child_by_field_name("name")
                    .into_iter()
                    .for_each(|name| _ = self.declare(self.text(name)));
            }
            // The condition sees the body's locals.
            "repeat_statement" => {
                self.visit_all(node.child_by_field_name("body"));
                self.visit_field(node, "condition");
            }
            _ => _ = self.visit_all(Some(node)),
        }
        if matches!(node.kind(), "block" | "for_statement" | "repeat_statement") {
            self.locals.truncate(outer);
        }
    }

    fn member(&mut self, node: Node<'_>) -> Option<()> {
        let (owner, field) = (self.visit_field(node, "table")?, node.child_by_field_name("field"));
        let (name, parent) = (self.text(field.or(node.child_by_field_name("method"))?), node.parent()?);
        let is_used_as_field = field.is_some()
            && match parent.kind() {
                "binary_expression" => !matches!(parent.child(1)?.kind(), "and" | "or"),
                "dot_index_expression" | "method_index_expression" | "bracket_index_expression" => true,
                "function_call" => {
                    let arguments = children(parent.child_by_field_name("arguments")?);
                    arguments.first().is_none_or(|&first| self.text(first) != self.variables[owner].name)
                }
                _ => false,
            };
        self.members.push(Member { owner, name, line: line(node), is_used_as_field });
        Some(())
    }

    /// The variable that an assignment sets, if it sets one.
    fn target(&mut self, node: Node<'_>) -> Option<VariableId> {
        if node.kind() == "identifier" {
            return Some(self.find(self.text(node)));
        }
        let is_global = self.visit_field(node, "table").is_some_and(|id| self.variables[id].name == "_G");
        let field = node.child_by_field_name("field")?;
        if node.kind() == "bracket_index_expression" {
            self.is_complete &= !is_global;
            self.visit(field);
            return None;
        }
        is_global.then(|| self.global(self.text(field)))
    }

    fn assign(&mut self, statement: Node<'_>, is_local: bool) {
        let read = |value: Node<'_>| match value.kind() {
            "function_definition" => (None, Some(self.function(value, false))),
            _ => (self.visit(value), None),
        };
        let values: Vec<_> =
            child(statement, "expression_list").into_iter().flat_map(children).map(read).collect();
        let mut values = values.into_iter();
        for target in targets(statement) {
            let id = if is_local { Some(self.declare(self.text(target))) } else { self.target(target) };
            if let (Some(id), (value, function)) = (id, values.next().unwrap_or_default()) {
                self.variables[id].values.push(value);
                self.variables[id].functions.extend(function);
            }
        }
    }

    fn declare_function(&mut self, node: Node<'_>) {
        let Some(name) = node.child_by_field_name("name") else { return };
        let is_local = node.child(0).is_some_and(|first| first.kind() == "local");
        let id = if is_local { Some(self.declare(self.text(name))) } else { self.target(name) };
        let function = self.function(node, name.kind() == "method_index_expression");
        if let Some(id) = id {
            self.variables[id].values.push(None);
            self.variables[id].functions.push(function);
        }
    }

    fn function(&mut self, node: Node<'_>, is_method: bool) -> Function {
        let outer = self.locals.len();
        if is_method {
            self.declare("self");
        }
        let written = node.child_by_field_name("parameters").into_iter().flat_map(children);
        let parameters = written.map(|each| self.declare(self.text(each.child(0).unwrap_or(each)))).collect();
        self.visit_field(node, "body");
        self.locals.truncate(outer);
        let is_unconditional = node.parent().is_some_and(|parent| parent.kind() == "chunk");
        Function { line: line(node), parameters, is_unconditional }
    }
}
