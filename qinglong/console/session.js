// Who is signed in. The token lives in sessionStorage, so it ends with the tab.

export const session = {
  token: sessionStorage.getItem("token"),
  project: sessionStorage.getItem("project") ?? "default",
  access: null,
  expired: false,
};

export function signIn(token, project) {
  Object.assign(session, { token, project, access: null, expired: false });
  sessionStorage.setItem("token", token);
  sessionStorage.setItem("project", project);
}

export function signOut(expired = false) {
  Object.assign(session, { token: null, access: null, expired });
  sessionStorage.removeItem("token");
  reopen();
}

export const reopen = () => dispatchEvent(new Event("hashchange"));
export const may = (permission) => session.access.permissions.includes(permission);
export const mayChange = (permission) => may(permission) && !session.access.archived;
