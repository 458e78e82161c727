import { App } from "threadmill";

export const app = new App();
export const add = app.task("add", {}, ({ a, b }) => a + b);
