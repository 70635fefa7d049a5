/** Names for the types that are generated from the service's OpenAPI document. */
import type { components, paths } from "./generated/openapi.js";

type Schemas = components["schemas"];
export type Approval = Schemas["Approval"];
export type Claims = Schemas["TokenClaims"];
export type CredentialBinding = Schemas["CredentialBinding"];
export type Decision = Schemas["Decision"];
export type Objection = Schemas["Objection"];
export type Problem = Schemas["Problem"];
export type Task = Schemas["Task"];
export type Terms = Schemas["Terms"];
export type Json = Record<string, unknown>;

type Routes<Verb extends string> = {
  [Path in keyof paths]: paths[Path] extends Record<Verb, object> ? Path : never;
}[keyof paths];
export type PostRoute = Routes<"post">;
export type GetRoute = Routes<"get">;

type Content<T> = T extends { content: infer Kinds } ? Kinds[keyof Kinds] : undefined;
type Success<Operation> = Operation extends { responses: { 200: infer T } } ? Content<T> : undefined;
/** Wherever a request takes a number, it takes a bigint too. */
type Exact<T> = T extends number ? T | bigint : T extends object ? { [K in keyof T]: Exact<T[K]> } : T;
// biome-ignore lint/suspicious/noExplicitAny: with `unknown`, a value of an interface's type would not fit
type Open = Record<string, any>;
type Also = { task: Task; continues: Task; args: Open; facts: Open };
type Lenient<T> = { [K in keyof T]: K extends keyof Also ? T[K] | Also[K] : T[K] };

export type Body<Path extends PostRoute> = paths[Path]["post"] extends { requestBody: infer T }
  ? Lenient<Exact<Content<T>>>
  : never;
export type Query<Path extends GetRoute> = Lenient<
  Omit<NonNullable<paths[Path]["get"]["parameters"]["query"]>, "limit" | "cursor">
>;
export type Posted<Path extends PostRoute> = Success<paths[Path]["post"]>;
export type Got<Path extends GetRoute> = Success<paths[Path]["get"]>;
