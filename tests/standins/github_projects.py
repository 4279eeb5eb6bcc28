"""GitHub's GraphQL API, as far as Projects need it. Each query is checked against the schema and run."""

from dataclasses import dataclass, field

from graphql import GraphQLError, build_schema, graphql_sync

SCHEMA = build_schema("""
    type Query { repositoryOwner(login: String!): RepositoryOwner }
    interface RepositoryOwner { login: String! }
    interface ProjectV2Owner { projectV2(number: Int!): ProjectV2 }
    type User implements RepositoryOwner & ProjectV2Owner {
        login: String!  projectV2(number: Int!): ProjectV2
    }
    type ProjectV2 { id: ID!  field(name: String!): ProjectV2FieldConfiguration }
    union ProjectV2FieldConfiguration = ProjectV2Field | ProjectV2SingleSelectField
    type ProjectV2Field { id: ID! }
    type ProjectV2SingleSelectField { id: ID!  options: [ProjectV2SingleSelectFieldOption!]! }
    type ProjectV2SingleSelectFieldOption { id: String!  name: String! }
    type ProjectV2Item { id: ID! }

    type Mutation {
        addProjectV2ItemById(input: AddProjectV2ItemByIdInput!): AddProjectV2ItemByIdPayload
        updateProjectV2ItemFieldValue(
            input: UpdateProjectV2ItemFieldValueInput!
        ): UpdateProjectV2ItemFieldValuePayload
    }
    input AddProjectV2ItemByIdInput { projectId: ID!  contentId: ID! }
    type AddProjectV2ItemByIdPayload { item: ProjectV2Item }
    input UpdateProjectV2ItemFieldValueInput {
        projectId: ID!  itemId: ID!  fieldId: ID!  value: ProjectV2FieldValue!
    }
    input ProjectV2FieldValue { text: String  singleSelectOptionId: String }
    type UpdateProjectV2ItemFieldValuePayload { projectV2Item: ProjectV2Item }
""")
NO_SCOPE = "Your token has not been granted the required scopes to execute this query."


def require(condition, message, kind="NOT_FOUND"):
    if not condition:
        raise GraphQLError(message, extensions={"type": kind})


@dataclass
class Project:
    """The owner's project number 1."""

    columns: list[str] = field(default_factory=lambda: ["Todo", "In Progress", "Done"])
    cards: dict[str, str | None] = field(default_factory=dict)  # Each one's column, by the issue's node id.

    def answer(self, request, owner, issues, scopes):
        """The body of the response. Its status is 200 whatever went wrong."""
        if "project" not in scopes:
            return {"errors": [{"type": "INSUFFICIENT_SCOPES", "message": NO_SCOPE}]}
        user = {"__typename": "User", "login": owner, "projectV2": self._project}
        root = {
            "repositoryOwner": lambda _, login: user if login.lower() == owner else None,
            "addProjectV2ItemById": lambda _, input: self._add(input, issues),
            "updateProjectV2ItemFieldValue": self._update,
        }
        result = graphql_sync(SCHEMA, request["query"], root, variable_values=request.get("variables"))
        errors = [{"message": error.message, **(error.extensions or {})} for error in result.errors or ()]
        return {"data": result.data} | ({"errors": errors} if errors else {})

    def _options(self):
        return {f"{number:08x}": name for number, name in enumerate(self.columns)}

    def _project(self, _, number):
        require(number == 1, f"Could not resolve to a ProjectV2 with the number {number}.")
        options = [{"id": key, "name": name} for key, name in self._options().items()]
        status = {"__typename": "ProjectV2SingleSelectField", "id": "PVTSSF_1", "options": options}
        return {"id": "PVT_1", "field": lambda _, name: status if name == "Status" else None}

    def _add(self, given, issues):
        require(
            given["projectId"] == "PVT_1" and given["contentId"] in issues, "Could not resolve to a node."
        )
        self.cards.setdefault(given["contentId"], None)
        return {"item": {"id": f"PVTI_{given['contentId']}"}}

    def _update(self, _, input):
        issue = {f"PVTI_{node}": node for node in self.cards}.get(input["itemId"])
        known = (input["projectId"], input["fieldId"]) == ("PVT_1", "PVTSSF_1")
        require(issue and known, "Could not resolve to a node.")
        column = self._options().get(input["value"].get("singleSelectOptionId"))
        require(column, "The single select option Id does not belong to the field", "VALIDATION")
        self.cards[issue] = column
        return {"projectV2Item": {"id": input["itemId"]}}
