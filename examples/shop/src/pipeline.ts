import "./sources.js";
import "./models.js";
