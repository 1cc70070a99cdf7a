/** The page offers only what the role allows. It is the server that refuses the rest. */

import { project } from "./queries.ts";
import type { UserRole } from "./types.ts";

const ROLES: (UserRole | undefined)[] = ["viewer", "operator", "admin"];

export const isAtLeast = (role: UserRole) => ROLES.indexOf(project().value?.user.role) >= ROLES.indexOf(role);
