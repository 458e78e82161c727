// The token, which lasts as long as the tab.

const TOKEN_KEY = "threadmill-token";
const ROLE_KEY = "threadmill-role";

export const storedToken = (): string | null => sessionStorage.getItem(TOKEN_KEY);

/** The role that the token had when it was given. */
export const storedRole = (): string | null => sessionStorage.getItem(ROLE_KEY);

export function storeToken(token: string, role: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
  sessionStorage.setItem(ROLE_KEY, role);
}

export function forgetToken(): void {
  sessionStorage.removeItem(TOKEN_KEY);
  sessionStorage.removeItem(ROLE_KEY);
}
