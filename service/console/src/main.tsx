import "./style/base.css";
import "./style/widgets.css";
import "./style/table.css";
import "./style/pool.css";
import "./style/task.css";

import { createRoot } from "react-dom/client";
import { App } from "./app";
import { ignoreRepeatedPresses } from "./widgets/controls";

ignoreRepeatedPresses();
createRoot(document.querySelector("#app")!).render(<App />);
