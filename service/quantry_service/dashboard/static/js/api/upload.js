// Sending a file. Only XMLHttpRequest tells how far an upload has come.

import { apiUrl, refusal, unreachable } from "./client.js";
import { authorization } from "./key.js";

const LONGEST_NAME = 255;

export function upload(kind, name, blob, { onProgress, signal }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("POST", apiUrl(`${kind}s`, { name: name.slice(0, LONGEST_NAME) }));
    request.responseType = "json";
    const headers = { ...authorization(), "Content-Type": "application/octet-stream" };
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => {
      if (request.status === 201) resolve(request.response);
      else reject(refusal(request.status, request.response));
    };
    request.onerror = () => reject(unreachable());
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(blob);
  });
}
