// Calls to the server, with the token that this tab has been given.

const PATIENCE_MS = 4000;

/** The response, if it is a success or "not modified". An error has a `status` if it is a refusal. */
export async function request(path, { query = {}, headers = {}, ...options } = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...options,
  });
  if (response.ok || response.status === 304) return response;
  // A proxy's own page of error is not JSON, so it fails here as a lost connection does.
  const { detail } = await response.json();
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function api(path, query) {
  return (await request(path, { query })).json();
}
